"""The checks that need Paddle. As a program, it writes the number of GPUs and then the findings to a file."""

import json
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from logging.handlers import BufferingHandler

import paddle

from ernie_pt.host import paddle_build
from ernie_pt.host.resources import in_bytes
from ernie_pt.jobs.doctor.finding import Finding
from ernie_pt.kernels import selection
from ernie_pt.kernels.device import on_cuda, set_threads
from ernie_pt.kernels.precision import choose_precision

_MATMUL_SIZE = 512
_STILL_RIGHT = "Runs are still right, but slower."


def count_gpus() -> int:
    return paddle.device.cuda.device_count() if on_cuda() else 0


def devices() -> Iterator[Finding]:
    for index in range(count_gpus()):
        gpu = paddle.device.cuda.get_device_properties(index)
        text = f"{gpu.name}, {in_bytes(gpu.total_memory)}, compute capability {gpu.major}.{gpu.minor}"
        yield Finding(f"GPU {index}", "ok", f"{text}, CUDA {paddle.version.cuda()}")
    if on_cuda():
        return
    if idle := paddle_build.idle_gpus():
        cause, remedy = idle
        yield Finding("GPU", "warning", f"GPUs stand idle, because {cause}", remedy)
    elif paddle.is_compiled_with_cuda():
        text = f"Paddle is built for CUDA {paddle.version.cuda()}, but sees no GPU"
        yield Finding("GPU", "warning", text, "Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    yield Finding("CPU", "ok", f"threads: {set_threads()}; fp32 matmul: {_gigaflops():.0f} GFLOP/s")


def _gigaflops() -> float:
    matrix, seconds = paddle.ones([_MATMUL_SIZE] * 2), []
    for _ in range(10):
        began = time.perf_counter()
        paddle.matmul(matrix, matrix).numpy()
        seconds.append(time.perf_counter() - began)
    return 2 * _MATMUL_SIZE**3 / min(seconds) / 1e9


def operators() -> Iterator[Finding]:
    """Check each fused operator now, including those whose check a run puts off."""
    try:
        if on_cuda():
            from ernie_pt.kernels import cuda

            fused = cuda.candidates()
        else:
            from ernie_pt.kernels.cpu import layers

            fused = layers.candidates()
    except (ImportError, OSError, RuntimeError) as error:
        remedy = (
            f"{_STILL_RIGHT} The CPU's need numba and Paddle's x86-64 Linux wheel: {paddle_build.CPU_INSTALL}"
        )
        yield Finding("operators", "warning", f"the fused ones are not available: {error}", remedy)
        return
    passed: list[str] = []
    for name, operator in fused.items():
        with _warnings() as said:
            passed += selection.passing({name: operator})
        if said:
            yield Finding(
                name, "warning", " ".join(said), f"{_STILL_RIGHT} Please report it, with this output."
            )
    if passed:
        text = (
            f"{len(passed)} of {len(fused)} match the reference, in output and gradient: {', '.join(passed)}"
        )
        yield Finding("operators", "ok", text)


def precisions() -> Iterator[Finding]:
    for name in ("bf16", "fp16") if on_cuda() else ("bf16",):
        with _warnings() as said:
            precision = choose_precision(name)
            if precision.name == name:
                selection.choose_operators(precision=precision)
        if precision.name != name:
            yield Finding(name, "note", " ".join(said), f"Use --precision {precision.name}.")
        elif said:
            yield Finding(name, "warning", " ".join(said), "Compare its speed with fp32's by --dry_run.")
        else:
            yield Finding(name, "ok", f"matches the reference; --precision {name} turns it on")


@contextmanager
def _warnings() -> Iterator[list[str]]:
    """Yield a list that, once the block has ended, holds the warnings that a run would have logged."""
    said: list[str] = []
    handler, logger = BufferingHandler(sys.maxsize), logging.getLogger("ernie_pt.kernels")
    logger.addHandler(handler)
    try:
        yield said
    finally:
        logger.removeHandler(handler)
        said += [record.getMessage() for record in handler.buffer if record.levelno >= logging.WARNING]


if __name__ == "__main__":
    with open(sys.argv[1], "w", encoding="utf-8") as answers:
        print(count_gpus(), file=answers, flush=True)
        for check in (devices, operators, precisions):
            for finding in check():
                print(json.dumps(asdict(finding)), file=answers, flush=True)
