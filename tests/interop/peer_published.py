"""Runs in the PyTorch environment: saves what each published model in a JSON list makes of its texts."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence


def words(folder, batch, inputs):
    """Give every token's state, and the word logits at each text's first word."""
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder, dtype=torch.float32)
    rows, states = [row["input_ids"][0] for row in batch], []
    ids = pad_sequence(rows, batch_first=True, padding_value=model.config.pad_token_id)
    is_real = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)

    def keep_first_words(module, arguments, output):  # logits at every token would take long
        states.append(output.last_hidden_state)
        output.last_hidden_state = output.last_hidden_state[:, 1]

    model.base_model.register_forward_hook(keep_first_words)
    logits = model(input_ids=ids, attention_mask=is_real).logits
    return {"states": states[0][is_real.bool()].numpy(), "logits": logits.numpy()}


def sentences(folder, batch, inputs):
    from sentence_transformers import SentenceTransformer

    return {"vectors": SentenceTransformer(folder, device="cpu").encode([text for (text,) in inputs])}


def classes(folder, batch, inputs):
    run = transformers.pipeline("text-classification", model=folder, device="cpu", top_k=None)
    found = run([text for (text,) in inputs])
    return {"json": [{each["label"]: each["score"] for each in row} for row in found]}


def scores(folder, batch, inputs):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    return {"scores": [model(**row).logits.item() for row in batch]}


def entities(folder, batch, inputs):
    run = transformers.pipeline("ner", model=folder, device="cpu", aggregation_strategy="first")
    return {"json": run([text for (text,) in inputs])}


def answers(folder, batch, inputs):
    """Find the likeliest answer of up to 30 tokens. transformers 5 has no pipeline for this."""
    model, found = transformers.AutoModelForQuestionAnswering.from_pretrained(folder), []
    for row in batch:
        output = model(input_ids=row["input_ids"])
        passage = [index for index, part in enumerate(row.sequence_ids()) if part == 1]
        starts, ends = (each[0, [0, *passage]].softmax(0)[1:] for each in output.to_tuple()[:2])
        chances = torch.outer(starts, ends).triu().tril(29)
        first, last = (passage[each] for each in divmod(chances.argmax().item(), len(passage)))
        found.append([row.token_to_chars(first).start, row.token_to_chars(last).end, chances.max().item()])
    return {"json": found}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    actions = {each.__name__: each for each in (words, sentences, classes, scores, entities, answers)}
    for action, folder, inputs, length, result in json.load(sys.stdin):
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        batch = [
            tokenizer(*texts, truncation=True, max_length=length, return_tensors="pt") for texts in inputs
        ]
        found = actions[action](folder, batch, inputs)
        listed = {"ids": [row["input_ids"][0].tolist() for row in batch], "found": found.pop("json", None)}
        Path(f"{result}.json").write_text(json.dumps(listed, default=float))
        np.savez(result, **found)
