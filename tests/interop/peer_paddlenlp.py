"""Runs in the PaddleNLP environment: makes and runs the models that a JSON list of jobs asks for."""

import json
import sys
from inspect import signature
from pathlib import Path

import numpy as np
import paddle
from paddlenlp import transformers
from paddlenlp.transformers.albert.tokenizer import AlbertEnglishTokenizer


def make(folder, kind, architecture, settings, vocabulary, storage="pdparams"):
    file = Path(vocabulary) / ("spiece.model" if kind == "albert" else "vocab.txt")
    if kind == "albert":
        tokenizer = AlbertEnglishTokenizer(str(file))
    else:
        tokenizer = getattr(transformers, f"{kind.title()}Tokenizer")(str(file))
    tokenizer.save_pretrained(folder)
    config = getattr(transformers, f"{kind.title()}Config")(vocab_size=tokenizer.vocab_size, **settings)
    paddle.seed(0)
    model = getattr(transformers, architecture)(config)
    for parameter in model.parameters():  # so that no two biases or norms can stand in for each other
        parameter.set_value(parameter + 0.15 * paddle.randn(parameter.shape))
    if kind == "albert":  # PaddleNLP's class leaves the tying to its caller
        model.predictions.decoder.weight.set_value(model.transformer.embeddings.word_embeddings.weight)
    model.save_pretrained(folder, safe_serialization=storage == "safetensors")


def run(folder, texts, result):
    architecture = json.loads((Path(folder) / "config.json").read_text())["architectures"][0]
    model = getattr(transformers, architecture).from_pretrained(folder)
    model.eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    batch = tokenizer(*map(list, zip(*texts, strict=True)), padding=True, return_token_type_ids=True)
    ids, types = (paddle.to_tensor(batch[name]) for name in ("input_ids", "token_type_ids"))
    inputs = {
        "input_ids": ids,
        "token_type_ids": types,
        "attention_mask": (ids != tokenizer.pad_token_id).astype("int64"),
    }
    inputs = {name: value for name, value in inputs.items() if name in signature(model.forward).parameters}
    with paddle.no_grad():
        states = model.base_model(**inputs)
        found = {"ids": ids, "types": types, "states": states if paddle.is_tensor(states) else states[0]}
        if model is not model.base_model:
            outputs = model(**inputs)
            outputs = [outputs] if isinstance(outputs, paddle.Tensor) else outputs
            found |= dict(zip(("word_logits", "pair_logits"), outputs, strict=False))
    np.savez(result, **{name: tensor.numpy() for name, tensor in found.items()})


if __name__ == "__main__":
    for action, arguments in json.load(sys.stdin):
        {"make": make, "run": run}[action](**arguments)
