"""The PaddleNLP side of peers.py. Its word head runs only at the targets, which is its fastest way."""

import time
from collections.abc import Callable

import numpy as np

from benchmarks.step.talk import CannotRun, Message, resident_peak, serve


def prepare(settings: Message) -> Callable[[Message], Message]:
    if "modernbert" in settings:
        raise CannotRun("PaddleNLP has no ModernBERT.")
    import paddle

    on_gpu, mixed = settings["on_gpu"], settings["precision"] == "bf16"
    if on_gpu and not paddle.device.get_device().startswith("gpu"):
        raise CannotRun("The Paddle beside PaddleNLP sees no GPU.")
    if mixed and not on_gpu:
        raise CannotRun("Paddle's AMP does nothing on the CPU.")
    from paddlenlp.transformers import ErnieConfig, ErnieForPretraining

    paddle.base.core.set_num_threads(settings["threads"])
    rates = dict.fromkeys(("hidden_dropout_prob", "attention_probs_dropout_prob"), settings["dropout"])
    model = ErnieForPretraining(ErnieConfig(**settings["shape"], **rates, max_position_embeddings=512))
    model.train()
    clip = paddle.nn.ClipGradByGlobalNorm(1.0)
    optimizer = paddle.optimizer.AdamW(1e-5, parameters=model.parameters(), grad_clip=clip)

    def now() -> float:
        if on_gpu:
            paddle.device.synchronize()
        return time.perf_counter()

    def step(message: Message) -> Message:
        labels = np.ravel(message["labels"])
        targets = {"labels": labels[labels >= 0], "masked_positions": np.flatnonzero(labels >= 0)}
        batch = {name: paddle.to_tensor(values) for name, values in (message | targets).items()}
        began = now()
        with paddle.amp.auto_cast(mixed, dtype="bfloat16"):
            loss = model(**batch)[0]
        loss.backward()
        optimizer.step()
        optimizer.clear_grad(False)
        seconds = now() - began
        memory = paddle.device.cuda.max_memory_reserved() if on_gpu else resident_peak()
        return {"seconds": seconds, "memory": memory}

    return step


if __name__ == "__main__":
    serve(prepare)
