"""The transformers side of step.py: reads a batch a line, trains on it, and prints the seconds taken."""

import json
import sys
import time

import torch
from transformers import BertConfig, BertForPreTraining


def main(shape: dict[str, int], threads: int) -> None:
    torch.set_num_threads(threads)
    model = BertForPreTraining(BertConfig(**shape, attn_implementation="sdpa")).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    for line in sys.stdin:
        batch = {name: torch.tensor(values) for name, values in json.loads(line).items()}
        began = time.perf_counter()
        model(**batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        print(time.perf_counter() - began, flush=True)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), int(sys.argv[2]))
