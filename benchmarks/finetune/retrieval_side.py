"""Runs in the peer's environment: sentence-transformers' trainer, which prints its loop's seconds."""

import json
import sys
from pathlib import Path
from typing import Any

from datasets import Dataset
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer


def main(job: dict[str, Any]) -> None:
    encoder = Transformer(job["model"], max_seq_length=job["length"])
    model = SentenceTransformer(modules=[encoder, Pooling(encoder.get_embedding_dimension())], device="cpu")
    pairs = Dataset.from_list(list(map(json.loads, Path(job["train"]).read_text().splitlines())))
    arguments = SentenceTransformerTrainingArguments(
        output_dir=job["out"],
        num_train_epochs=job["epochs"],
        per_device_train_batch_size=job["batch"],
        learning_rate=job["rate"],
        warmup_steps=0.1,
        weight_decay=0.01,
        max_grad_norm=1.0,
        batch_sampler="no_duplicates",  # its way to keep a repeated text from being a negative
        seed=job["seed"],
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    loss = MultipleNegativesRankingLoss(model, scale=20)
    result = SentenceTransformerTrainer(model=model, args=arguments, train_dataset=pairs, loss=loss).train()
    model.save(job["out"], create_model_card=False)
    print(result.metrics["train_runtime"])


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
