"""Published models give transformers' or sentence-transformers' results on 50 texts, from the same ids."""

import json
from typing import NamedTuple

import numpy as np
import paddle
import pytest

from ernie_pt import EncodeOptions, ErnieTokenizer, ExportOptions, PredictOptions, encode, export, predict
from ernie_pt.hub import locate
from ernie_pt.jobs.common.trained_model import TrainedModel
from ernie_pt.model.formats.tensor_files import read_tensors
from tests.interop.real_texts import ENGLISH, LONG, MIXED, PAIRS
from tests.interop.support import run_in
from tests.support import ROOT

pytestmark = pytest.mark.published


class Case(NamedTuple):
    model: str
    action: str
    inputs: list
    length: int = 512


def singles(texts):
    return [[text] for text in texts]


CASES = {
    "roberta": Case("FacebookAI/roberta-base", "words", singles(ENGLISH)),
    "xlmr": Case("FacebookAI/xlm-roberta-base", "words", singles(MIXED)),
    "distilbert": Case("distilbert/distilbert-base-uncased", "words", singles(ENGLISH)),
    "modernbert": Case("answerdotai/ModernBERT-base", "words", singles(ENGLISH)),
    "modernbert_long": Case("answerdotai/ModernBERT-base", "words", [[LONG]], 2000),
    "mpnet": Case("sentence-transformers/all-mpnet-base-v2", "sentences", singles(ENGLISH)),
    "multilingual": Case(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "sentences", singles(MIXED)
    ),
    "ner": Case("dslim/bert-base-NER", "entities", singles(ENGLISH)),
    "reranker": Case("cross-encoder/ms-marco-MiniLM-L6-v2", "scores", PAIRS),
    "sst2": Case("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "classes", singles(ENGLISH)),
    "squad": Case("distilbert/distilbert-base-cased-distilled-squad", "answers", PAIRS),
}
SMALL = ("reranker", "sst2", "squad")
"""These run with the other interop tests too."""


def cases(*actions):
    names = [name for name, case in CASES.items() if case.action in actions or not actions]
    return pytest.mark.parametrize(
        "name", [pytest.param(name, marks=[pytest.mark.interop] * (name in SMALL)) for name in names]
    )


@pytest.fixture(scope="module")
def results(request, tmp_path_factory):
    """Have one peer process run the models of all the tests that were selected."""
    root, items = tmp_path_factory.mktemp("published"), request.session.items
    names = {item.callspec.params["name"] for item in items if item.module is request.module}
    jobs = [
        [case.action, locate(case.model), case.inputs, case.length, root / name]
        for name, case in CASES.items()
        if name in names
    ]
    script = ROOT / "tests" / "interop" / "peer_published.py"
    run_in("torch", script, scratch=root, given=json.dumps(jobs, default=str))
    return root


@pytest.fixture
def theirs(results, name):
    return json.loads((results / f"{name}.json").read_text()) | dict(np.load(results / f"{name}.npz"))


def assert_near(ours, theirs, tolerance):
    print(f"largest difference: {np.abs(np.subtract(ours, theirs)).max():.1e}")
    np.testing.assert_allclose(ours, theirs, atol=tolerance, rtol=0)


def vectors(name, **options):
    return encode(EncodeOptions(model=CASES[name].model, texts=[t for (t,) in CASES[name].inputs], **options))


def predictions(name, *columns):
    rows = [dict(zip(columns, texts, strict=True)) for texts in CASES[name].inputs]
    return predict(PredictOptions(model=CASES[name].model, file=rows))


@cases()
def test_token_ids(name, theirs):
    case = CASES[name]
    tokenizer = ErnieTokenizer.from_pretrained(case.model)
    ids = [tokenizer.encode(*texts, truncate_to=case.length - 2)[0].tolist() for texts in case.inputs]
    assert ids == theirs["ids"]
    assert len(ids) == 50 or len(ids[0]) == 2000


@cases("words")
def test_states_and_word_logits(name, theirs):
    found = vectors(name, pooling="tokens", max_seqlen=CASES[name].length)
    if name == "modernbert_long":
        # At a few of these tokens, transformers' own fp32 states are 3e-3 from its fp64 ones.
        assert np.abs(found.vectors - theirs["states"]).mean() < 1e-5
    assert_near(found.vectors, theirs["states"], 2e-2 if name == "modernbert_long" else 2e-3)
    first_words = paddle.to_tensor(found.vectors[np.cumsum(found.lengths) - found.lengths + 1])
    logits = TrainedModel.open(CASES[name].model).network.word_logits(first_words).numpy()
    assert_near(logits, theirs["logits"], 2e-3)


@cases("sentences")
def test_sentence_vectors(name, theirs):
    assert_near(vectors(name).vectors, theirs["vectors"], 1e-4)


@cases("classes")
def test_classes(name, theirs):
    ours = predictions(name, "text")
    assert [each["label"] for each in ours] == [max(each, key=each.get) for each in theirs["found"]]
    assert {each["label"] for each in ours} == {"NEGATIVE", "POSITIVE"}
    assert_near([each["scores"]["POSITIVE"] for each in ours], [e["POSITIVE"] for e in theirs["found"]], 1e-4)


@cases("scores")
def test_scores(name, theirs):
    assert_near([each["score"] for each in predictions(name, "query", "passage")], theirs["scores"], 1e-4)


@cases("entities")
def test_entities(name, theirs):
    def flat(rows, key):
        return [((n, e[key], e["start"], e["end"]), e["score"]) for n, row in enumerate(rows) for e in row]

    ours = dict(flat([each["entities"] for each in predictions(name, "text")], "type"))
    expected = dict(flat(theirs["found"], "entity_group"))
    assert list(ours) == list(expected) and len(ours) > 40
    assert_near(list(ours.values()), list(expected.values()), 1e-4)


@cases("answers")
def test_answers(name, theirs):
    ours = predictions(name, "question", "context")
    assert [[each["start"], each["end"]] for each in ours] == [each[:2] for each in theirs["found"]]
    assert ours[0]["answer"] == "Maria Okafor"
    assert_near([each["score"] for each in ours], [each[2] for each in theirs["found"]], 1e-4)


@cases("classes", "scores", "entities", "answers")
def test_an_export_keeps_the_head_and_its_settings(name, tmp_path):
    folders = locate(CASES[name].model), tmp_path / "out"
    assert not export(ExportOptions(model=folders[0], format="hf", out=folders[1]))
    before, after = (read_tensors(folder / "model.safetensors") for folder in folders)
    assert all(key.endswith("position_ids") or ".pooler." in key for key in before.keys() - after.keys())
    np.testing.assert_equal(after, {key: before[key] for key in after})
    before, after = (json.loads((folder / "config.json").read_text()) for folder in folders)
    for key in ("architectures", "id2label", "problem_type", "sbert_ce_default_activation_function"):
        assert after.get(key) == before.get(key) or (key, name) == ("id2label", "squad")
