import json
import math

import numpy as np
import pytest

from ernie_pt import (
    BuildOptions,
    ErnieTokenizer,
    EvaluateOptions,
    InputError,
    PretrainOptions,
    build_shards,
    evaluate,
    pretrain,
)
from tests.support.tiny_models import PIECES, TOKENIZER, log_probabilities, random_texts, run_here, save_model


def score(model, **options):
    return evaluate(EvaluateOptions(model=model, **{"fused_ops": False, **options}))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    lines = random_texts(300, 6)
    (folder / "text.txt").write_text("\n\n".join("\n".join(lines[i : i + 5]) for i in range(0, 300, 5)))
    save_model(folder / "model")
    inputs, vocab = [str(folder / "text.txt")], str(folder / "model")
    for name, ratio in (("split", 0.3), ("whole", 0)):
        build_shards(BuildOptions(inputs=inputs, vocab=vocab, out=folder / name, valid_ratio=ratio))
    return folder


def test_causal_loss_is_the_mean_over_every_next_token(tmp_path):
    network = save_model(tmp_path / "model", causal=True)
    texts = ["red cat sits", "blue dog runs here now", "red cat sits", "猫"]
    (tmp_path / "text.txt").write_text("\n".join(texts), "utf-8")
    losses = []
    for text in texts:
        ids = TOKENIZER.encode(text)[0]
        losses += list(-log_probabilities(network, ids)[np.arange(len(ids) - 1), ids[1:]])
    scores = score(tmp_path / "model", text=tmp_path / "text.txt", document_break="line", bsz=3)
    assert (scores["examples"], scores["targets"]) == (4, len(losses))
    assert scores["eval_mlm_loss"] == pytest.approx(np.mean(losses), rel=1e-5)
    assert scores["eval_perplexity"] == pytest.approx(math.exp(np.mean(losses)), rel=1e-4)


def test_a_run_folder_and_its_best_model_give_the_scores_of_the_run(corpus, tmp_path):
    data = str(corpus / "split")
    options = PretrainOptions(
        data_dir=data,
        from_pretrained=str(corpus / "model"),
        save_dir=tmp_path,
        max_seqlen=16,
        mask_rate=0.3,
        pair_task="nsp",
        max_steps=2,
        num_workers=0,
        best_metric="eval_mlm_loss",
    )
    expected = pretrain(options).metrics
    assert "eval_pair_accuracy" in expected
    for model in (tmp_path, tmp_path / "best"):
        scores = score(model, data_dir=data, bsz=7)
        assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert "eval_pair_loss" not in score(tmp_path, data_dir=data, pair_task="none")

    (tmp_path / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="format version 99"):
        score(tmp_path, data_dir=data)


def test_text_scores_as_its_shards_do_and_a_sample_is_capped(corpus, capsys):
    whole = score(corpus / "model", data_dir=corpus / "whole")
    run_here("evaluate", str(corpus / "model"), "--text", str(corpus / "text.txt"), "--json")
    assert json.loads(capsys.readouterr().out) == pytest.approx(whole, rel=1e-4)
    assert score(corpus / "model", data_dir=corpus / "split")["tokens"] < whole["tokens"] / 2
    assert score(corpus / "model", data_dir=corpus / "whole", eval_examples=9)["examples"] == 9


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({"without": "mlm"}, {}, "no word head"),
        ({"without": "pooler_heads"}, {"pair_task": "sop"}, "no pair head"),
        ({"causal": True}, {"mask_rate": 0.5}, "Leave --mask_rate out"),
        ({}, {"max_seqlen": 25}, "only 24 positions"),
        ({}, {"text": "also.txt"}, "either --data_dir"),
    ],
)
def test_refusals(corpus, tmp_path, model, options, message):
    save_model(tmp_path, **model)
    with pytest.raises(InputError, match=message):
        score(tmp_path, data_dir=corpus / "whole", **options)


def test_shards_of_another_vocabulary_are_refused(corpus, tmp_path):
    save_model(tmp_path)
    ErnieTokenizer({piece: index for index, piece in enumerate([*PIECES, "new"])}).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="another vocabulary"):
        score(tmp_path, data_dir=corpus / "whole")
