"""The transformers side of peers.py."""

import time
from collections.abc import Callable
from typing import Any

from benchmarks.step.talk import CannotRun, Message, resident_peak, serve


def network(settings: Message) -> tuple[Any, list[str]]:
    """Make the model, and name the parts of a batch that it reads."""
    from transformers import BertConfig, BertForPreTraining, ModernBertConfig, ModernBertForMaskedLM

    inputs = ["input_ids", "attention_mask", "labels"]
    if shape := settings.get("modernbert"):
        specials = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
        config = ModernBertConfig(**shape, **specials, sparse_prediction=True, attn_implementation="sdpa")
        return ModernBertForMaskedLM(config), inputs
    config = BertConfig(**settings["shape"], attn_implementation="sdpa")
    return BertForPreTraining(config), [*inputs, "token_type_ids", "next_sentence_label"]


def prepare(settings: Message) -> Callable[[Message], Message]:
    import torch

    on_gpu = settings["on_gpu"]
    if on_gpu and not torch.cuda.is_available():
        raise CannotRun("This PyTorch sees no GPU.")
    device = "cuda" if on_gpu else "cpu"
    torch.set_num_threads(settings["threads"])
    model, inputs = network(settings)
    model.to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    forward = torch.compile(model, dynamic=False) if settings["compiled"] else model

    def now() -> float:
        if on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter()

    def step(message: Message) -> Message:
        batch = {name: torch.tensor(message[name], device=device) for name in inputs}
        if settings["compiled"]:  # one shape, so one compilation
            for name in batch.keys() - {"next_sentence_label"}:
                missing, filler = settings["length"] - batch[name].shape[1], -100 if name == "labels" else 0
                batch[name] = torch.nn.functional.pad(batch[name], (0, missing), value=filler)
        began = now()
        with torch.autocast(device, torch.bfloat16, enabled=settings["precision"] == "bf16"):
            loss = forward(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        seconds = now() - began
        return {"seconds": seconds, "memory": torch.cuda.max_memory_reserved() if on_gpu else resident_peak()}

    return step


if __name__ == "__main__":
    serve(prepare)
