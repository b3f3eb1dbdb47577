"""Runs in the peer's environment: transformers' pipeline, or sentence-transformers."""

import time
from collections.abc import Callable

import torch

from benchmarks.step.talk import Message, serve

_BATCH = 32


def prepare(settings: Message) -> Callable[[Message], Message]:
    torch.set_num_threads(settings["threads"])
    if settings["use"] == "encode":
        from sentence_transformers import SentenceTransformer

        run = SentenceTransformer(settings["model"], device="cpu").encode
    else:
        from transformers import pipeline

        if settings["use"] == "tag":
            run = pipeline(
                "token-classification", settings["model"], device="cpu", aggregation_strategy="first"
            )
        else:
            run = pipeline("text-classification", settings["model"], device="cpu", top_k=None)

    def turn(message: Message) -> Message:
        seconds = []
        for texts in message["calls"]:
            began = time.perf_counter()
            run(sorted(texts, key=len), batch_size=_BATCH)
            seconds.append(time.perf_counter() - began)
        return {"seconds": seconds}

    return turn


if __name__ == "__main__":
    serve(prepare)
