"""Runs in the PyTorch environment: saves and runs the sentence models that a JSON list of jobs asks for."""

import json
import sys

import numpy as np
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer


def make(folder, encoder, pooling, normalize, length, settings):
    modules = [Transformer(encoder, max_seq_length=length)]
    modules.append(Pooling(modules[0].get_embedding_dimension(), **pooling))
    modules += [Normalize()] if normalize else []
    SentenceTransformer(modules=modules, device="cpu", **settings).save(folder, create_model_card=False)


def encode(folder, texts, result, **options):
    np.save(result, SentenceTransformer(folder, device="cpu").encode(texts, **options))


if __name__ == "__main__":
    for action, arguments in json.load(sys.stdin):
        {"make": make, "encode": encode}[action](**arguments)
