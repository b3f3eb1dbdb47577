"""Runs in the PyTorch environment: a lean transformers loop, which prints the dev score after each epoch.

Batches are padded to their longest row, attention is SDPA and AdamW is the fused one.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers


def read_rows(path: str, job: dict[str, Any], tokenizer: Any) -> list[dict[str, Any]]:
    header, *lines = (line.split("\t") for line in Path(path).read_text("utf-8-sig").rstrip("\n").split("\n"))
    texts = [[line[header.index(name)] for line in lines] for name in job["text"]]
    encoded = dict(tokenizer(*texts, truncation=True, max_length=job["length"]))
    number = float if job["task_type"] == "regression" else int
    encoded["labels"] = [number(line[header.index(job["label"])]) for line in lines]
    return [dict(zip(encoded, values, strict=True)) for values in zip(*encoded.values(), strict=True)]


@torch.no_grad()
def dev_score(model: Any, batches: Any) -> float:
    model.eval()
    pairs = [(model(**batch).logits, batch["labels"]) for batch in batches]
    logits, labels = (torch.cat(side).numpy() for side in zip(*pairs, strict=True))
    is_regression = logits.shape[1] == 1
    return 100 * (
        np.corrcoef(logits[:, 0], labels)[0, 1] if is_regression else np.mean(logits.argmax(1) == labels)
    )


def main(job: dict[str, Any]) -> None:
    torch.manual_seed(job["seed"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(job["model"])
    outputs = 1 if job["task_type"] == "regression" else 2
    model = transformers.AutoModelForSequenceClassification.from_pretrained(job["model"], num_labels=outputs)
    train, dev = (
        torch.utils.data.DataLoader(
            read_rows(job[split], job, tokenizer),
            job["batch"],
            shuffle=split == "train",
            collate_fn=transformers.DataCollatorWithPadding(tokenizer),
        )
        for split in ("train", "dev")
    )
    groups = [
        {
            "params": [each for each in model.parameters() if (each.ndim > 1) == decays],
            "weight_decay": 0.01 * decays,
        }
        for decays in (True, False)
    ]
    optimizer, steps = torch.optim.AdamW(groups, job["rate"], fused=True), job["epochs"] * len(train)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, round(steps / 10), steps)
    for _ in range(job["epochs"]):
        model.train()
        for batch in train:
            model(**batch).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        print(dev_score(model, dev))
    model.save_pretrained(job["out"])


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
