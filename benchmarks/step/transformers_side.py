"""The transformers side of peers.py, as a careful user would write it.

Its word head runs only at the targets. Its rows are grouped by length as well as any sampler could: all have
one length, near the mean of ours, so it needs no padding and no mask, and compiles for one shape.
"""

import time
from collections.abc import Callable
from typing import Any

from benchmarks.step.talk import CannotRun, Message, resident_peak, serve


def network(settings: Message) -> tuple[Any, Callable[..., Any]]:
    """Make the model, and the function that gives its loss."""
    import transformers
    from torch.nn.functional import cross_entropy

    if shape := settings.get("modernbert"):
        specials = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
        config = transformers.ModernBertConfig(**shape, **specials, attn_implementation="sdpa")
        modern = transformers.ModernBertForMaskedLM(config)

        def modern_loss(words: Any, types: Any, targets: Any, labels: Any, order: Any) -> Any:
            states = modern.model(words).last_hidden_state.flatten(0, 1)[targets]
            return cross_entropy(modern.decoder(modern.head(states)), labels)

        return modern, modern_loss
    rates = dict.fromkeys(("hidden_dropout_prob", "attention_probs_dropout_prob"), settings["dropout"])
    config = transformers.BertConfig(**settings["shape"], **rates, attn_implementation="sdpa")
    model = transformers.BertForPreTraining(config)

    def loss(words: Any, types: Any, targets: Any, labels: Any, order: Any) -> Any:
        encoded = model.bert(words, token_type_ids=types)
        logits, pairs = model.cls(encoded.last_hidden_state.flatten(0, 1)[targets], encoded.pooler_output)
        return cross_entropy(logits, labels) + cross_entropy(pairs, order)

    return model, loss


class Regrouper:
    """Pours each batch's real tokens into the shape that the first batch suggests."""

    def __init__(self) -> None:
        self.length = self.targets = 0

    def __call__(self, message: Message) -> list[Any]:
        import torch

        is_real = torch.tensor(message["attention_mask"]).bool()
        names = ("input_ids", "token_type_ids", "labels")
        words, types, labels = (torch.tensor(message[name])[is_real] for name in names)
        if not self.length:
            self.length = max(round(len(words) / len(is_real) / 8), 1) * 8
            self.targets = round((labels >= 0).float().mean().item() * self.length * len(is_real))
        places = (torch.arange(len(is_real) * self.length) % len(words)).reshape(-1, self.length)
        labels = labels[places.flatten()]
        targets = (labels >= 0).nonzero().flatten()
        targets = targets[torch.arange(self.targets) % len(targets)]
        order = torch.tensor(message["next_sentence_label"])
        return [words[places], types[places], targets, labels[targets], order]


def prepare(settings: Message) -> Callable[[Message], Message]:
    import torch

    on_gpu = settings["on_gpu"]
    if on_gpu and not torch.cuda.is_available():
        raise CannotRun("This PyTorch sees no GPU.")
    device = "cuda" if on_gpu else "cpu"
    torch.set_num_threads(settings["threads"])
    (model, forward), regroup = network(settings), Regrouper()
    model.to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    forward = torch.compile(forward, dynamic=False) if settings["compiled"] else forward

    def now() -> float:
        if on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter()

    def step(message: Message) -> Message:
        batch = [each.to(device) for each in regroup(message)]
        began = now()
        with torch.autocast(device, torch.bfloat16, enabled=settings["precision"] == "bf16"):
            loss = forward(*batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        seconds = now() - began
        memory = torch.cuda.max_memory_reserved() if on_gpu else resident_peak()
        return {"seconds": seconds, "tokens": batch[0].numel(), "memory": memory}

    return step


if __name__ == "__main__":
    serve(prepare)
