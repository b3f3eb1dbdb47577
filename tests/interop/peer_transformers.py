"""Runs in the PyTorch environment: makes and runs the models that a JSON list of jobs asks for."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers


def make(folder, kind, architecture, settings, vocabulary, storage="safetensors"):
    tokenizer = transformers.AutoTokenizer.from_pretrained(vocabulary)
    tokenizer.save_pretrained(folder)
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), **settings)
    model = getattr(transformers, architecture)(config)
    torch.manual_seed(0)
    for parameter in model.parameters():  # so that no two biases or norms can stand in for each other
        parameter.data += 0.15 * torch.randn_like(parameter)
    model = model.to(getattr(torch, storage, torch.float32))
    if storage in ("zip", "legacy"):
        config.architectures = [architecture]
        config.save_pretrained(folder)
        file = Path(folder) / "pytorch_model.bin"
        torch.save(model.state_dict(), file, _use_new_zipfile_serialization=storage == "zip")
    else:
        model.save_pretrained(folder, max_shard_size="50KB" if storage == "shards" else "1GB")


def run(folder, texts, result):
    config = transformers.AutoConfig.from_pretrained(folder)
    model, report = getattr(transformers, config.architectures[0]).from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not report["missing_keys"] and not report["mismatched_keys"], report
    assert all("pooler" in name for name in report["unexpected_keys"]), report
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    batch = tokenizer(
        *zip(*texts, strict=True), padding=True, return_token_type_ids=True, return_tensors="pt"
    )
    with torch.no_grad():
        found = {"ids": batch["input_ids"], "types": batch["token_type_ids"]}
        found["states"] = model.base_model(**batch).last_hidden_state
        if model is not model.base_model:
            found |= dict(
                zip(("word_logits", "pair_logits"), model(**batch, use_cache=False).values(), strict=False)
            )
    np.savez(result, **{name: tensor.numpy() for name, tensor in found.items()})


def fill(folder, texts, result):
    pipeline = transformers.pipeline("fill-mask", model=folder, device="cpu")
    guesses = [pipeline(text, top_k=5) for text in texts]
    np.savez(
        result,
        ids=[[guess["token"] for guess in row] for row in guesses],
        scores=[[guess["score"] for guess in row] for row in guesses],
    )


if __name__ == "__main__":
    for action, arguments in json.load(sys.stdin):
        {"make": make, "run": run, "fill": fill}[action](**arguments)
