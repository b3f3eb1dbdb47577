"""Runs in a peer's environment: makes models of each family, and computes their outputs and gradients."""

import json
import sys
from pathlib import Path

import numpy as np

IS_TORCH = sys.argv[1] == "hf"
if IS_TORCH:
    import torch as framework
    import transformers
else:
    import paddle as framework
    from paddlenlp import transformers


def array(tensor):
    return tensor.detach().numpy()


def make(folder, architecture, settings):
    kind = getattr(transformers, architecture)
    model, random = kind(kind.config_class(**settings)), np.random.default_rng(0)
    parameters = dict(model.named_parameters())
    for name, parameter in parameters.items():  # so that no two biases or norms can stand in for each other
        is_gain = parameter.ndim == 1 and name.endswith("weight")
        values = (random.normal(0, 0.15, tuple(parameter.shape)) + is_gain).astype(np.float32)
        if IS_TORCH:
            parameter.data = framework.tensor(values)
        else:
            parameter.set_value(values)
    table, decoder = untied(model)
    if decoder is not None:
        decoder.set_value(table.T)
    model.save_pretrained(folder)


def untied(model):
    """Find the word table, and the transposed copy of it that some of PaddleNLP's word heads keep."""
    named = {} if IS_TORCH else dict(model.named_parameters())
    table = next((each for name, each in named.items() if "word_embeddings" in name), None)
    return table, next((each for each in named.values() if each.shape == table.shape[::-1]), None)


def run(folder, rows, types):
    """Run each row alone. The loss is the sum of the sines of all logits, over the root of their number."""
    architecture = json.loads((Path(folder) / "config.json").read_text())["architectures"][0]
    model = load(getattr(transformers, architecture), folder)
    tensor, found = framework.tensor if IS_TORCH else framework.to_tensor, {}
    outer = model is not model.base_model
    for ids, segments in zip(rows, types, strict=True):
        inputs = {"input_ids": tensor([ids]), "attention_mask": tensor([[1] * len(ids)])}
        inputs |= {"token_type_ids": tensor([segments])} if any(segments) else {}
        states, outputs = parts(model.base_model(**inputs))[0], parts(model(**inputs))
        if architecture.endswith("Answering"):
            outputs = [framework.stack(outputs[:2], -1)]
        outputs = outputs[: 2 if "pretraining" in architecture.lower() else 1]
        for name, value in zip(("states", "logits", "pair_logits"), (states, *outputs), strict=False):
            found.setdefault(name, []).append(array(value).reshape(-1, value.shape[-1]))
        sum(each.sin().sum() / np.prod(each.shape) ** 0.5 for each in outputs).backward()
    named = dict(model.base_model.named_parameters(prefix=model.base_model_prefix if outer else ""))
    inner = set(map(id, named.values()))  # a tied table goes under the encoder's name for it
    named |= {name: each for name, each in model.named_parameters() if id(each) not in inner}
    gradients = {name: array(each.grad) for name, each in named.items() if each.grad is not None}
    table, decoder = untied(model)
    if decoder is not None:
        names = {id(each): name for name, each in model.named_parameters()}
        gradients[names[id(table)]] += gradients.pop(names[id(decoder)]).T
    np.savez(Path(folder) / "outputs.npz", **{name: np.concatenate(each) for name, each in found.items()})
    np.savez(Path(folder) / "gradients.npz", **gradients)


def load(kind, folder):
    if IS_TORCH:
        model, report = kind.from_pretrained(folder, output_loading_info=True)
        assert not report["missing_keys"] and not report["mismatched_keys"], (folder, report)
        assert all("pooler" in name for name in report["unexpected_keys"]), (folder, report)
    else:
        model = kind.from_pretrained(folder)
    model.eval()
    return model


def parts(output):
    if isinstance(output, framework.Tensor):
        return [output]
    return list(output.values() if isinstance(output, dict) else output)


if __name__ == "__main__":
    for action, arguments in json.load(sys.stdin):
        {"make": make, "run": run}[action](**arguments)
