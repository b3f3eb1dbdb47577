"""Models pass between ernie-pt and the real transformers and PaddleNLP, from text to logits."""

import pickle
import re

import numpy as np
import pytest
from safetensors.numpy import load_file

from ernie_pt.hub import locate
from ernie_pt.jobs.export.job import ExportOptions, export
from ernie_pt.jobs.extend import ExtendOptions, extend
from tests.interop.support import ALBERT, SMALL_BERT, ask_peer
from tests.support.model_folders import SHAPE, assert_identical, encode_pairs, outputs, save_random

pytestmark = pytest.mark.interop

TEXTS = [
    ["The keeper polished the lamp, didn't he?", "Ships pass the [MASK] at 9:45 every night."],
    ["A café by the harbour", "is unaffordable."],
    ["In 1969, short", "one"],
]
TASKS = {"use_task_id": True, "task_type_vocab_size": 3}
FACTORED = {"embedding_size": 16, "hidden_act": "gelu_new"}
THEIRS = {
    "hf bert": ("bert", "BertForPreTraining", {}),
    "hf ernie3": ("ernie", "ErnieForPreTraining", {**TASKS, "layer_norm_eps": 1e-5, "hidden_act": "relu"}),
    "hf albert": ("albert", "AlbertForPreTraining", FACTORED),
    "hf albert-unshared": ("albert", "AlbertForPreTraining", {**FACTORED, "num_hidden_groups": 2}),
    "hf body": ("bert", "BertModel", {}),
    "hf causal": ("bert", "BertLMHeadModel", {"is_decoder": True}),
    "hf pre-norm": ("roberta-prelayernorm", "RobertaPreLayerNormForMaskedLM", {"pad_token_id": 0}),
    **{
        f"hf stored-{storage}": ("bert", "BertForPreTraining", {}, storage)
        for storage in ("zip", "legacy", "shards", "float16", "bfloat16")
    },
    "paddlenlp bert": ("bert", "BertForPretraining", {"layer_norm_eps": 1e-3}),
    "paddlenlp ernie3": ("ernie", "ErnieForPretraining", {**TASKS, "task_id": 1, "layer_norm_eps": 1e-3}),
    "paddlenlp albert": ("albert", "AlbertForPretraining", FACTORED),
    "paddlenlp albert-1e-5": ("albert", "AlbertForPretraining", {**FACTORED, "layer_norm_eps": 1e-5}),
    "paddlenlp body": ("ernie", "ErnieModel", {}),
    "paddlenlp stored-safetensors": ("ernie", "ErnieForMaskedLM", {}, "safetensors"),
}
_OURS_FOR_BOTH = {
    "bert": {},
    "upstream": {"layer_norm_eps": 1e-5, "hidden_act": "relu"},
    "ernie3": {"task_type_vocab_size": 3, "task_id": 2},
    "albert": {"embedding_size": 16, "share_layers": True, "hidden_act": "gelu_tanh", "in_order_label": 0},
    "factorised": {"embedding_size": 16, "task_type_vocab_size": 2, "layer_norm_eps": 1e-5},
    "albert-1e-5": {
        "embedding_size": 16,
        "share_layers": True,
        "hidden_act": "gelu_tanh",
        "layer_norm_eps": 1e-5,
    },
    "shared": {"share_layers": True},
    "body": {"without": ("mlm", "pooler_heads")},
    "extended": {},
}
OURS = {
    **{f"{peer} {name}": shape for peer in ("hf", "paddlenlp") for name, shape in _OURS_FOR_BOTH.items()},
    "paddlenlp albert-own-head": {**_OURS_FOR_BOTH["albert"], "head_norm_eps": 1e-5},
    "hf causal": {"causal": True},
    "hf pre-norm": {"pre_norm": True},
    "hf causal-pre-norm": {"causal": True, "pre_norm": True},
}
KNOWN_MISS = pytest.param(
    "paddlenlp albert",
    marks=pytest.mark.xfail(
        reason="PaddleNLP's ALBERT cannot have a word head with epsilon 1e-12",
        raises=AssertionError,
        strict=True,
    ),
)
INEXACT = {
    "paddlenlp inexact": {"task_type_vocab_size": 2, "layer_norm_eps": 1e-3, "hidden_act": "gelu_tanh"}
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Each case's folder holds their model or our export, and what the peer computed from it."""
    root = tmp_path_factory.mktemp("peers")
    (root / "words.txt").write_text("unaffordable\npolished\n")
    jobs = {"hf": [], "paddlenlp": []}

    def add_run(case, folder):
        jobs[case.split()[0]].append(
            ["run", {"folder": folder, "texts": TEXTS, "result": folder / "peer.npz"}]
        )

    for case, (kind, architecture, settings, *storage) in THEIRS.items():
        job = {"folder": root / "theirs" / case, "kind": kind, "architecture": architecture}
        job["settings"] = SHAPE | settings
        job["vocabulary"] = locate(ALBERT if kind == "albert" else SMALL_BERT, weights=False)
        jobs[case.split()[0]].append(["make", job | ({"storage": storage[0]} if storage else {})])
        add_run(case, job["folder"])
    for case, settings in (OURS | INEXACT).items():
        model = root / "ours" / case
        if "extended" in case:
            base = save_random(root / "base" / case)
            extend(ExtendOptions(model=base, out=model, words=root / "words.txt", max_positions=100))
        else:
            save_random(model, ALBERT if "albert" in case else SMALL_BERT, **settings)
        notes = export(ExportOptions(model=model, format=case.split()[0], out=root / "exported" / case))
        (model / "notes.txt").write_text("\n".join(notes))
        add_run(case, root / "exported" / case)
    for peer, work in jobs.items():
        ask_peer(peer, work, root)
    return root


def differences(our_folder, their_folder):
    theirs = dict(np.load(their_folder / "peer.npz"))
    ids, types = encode_pairs(our_folder, TEXTS)
    assert ids.tolist() == theirs.pop("ids").tolist()
    assert types.tolist() == theirs.pop("types").tolist()
    ours = outputs(our_folder, ids, types)
    gaps = {name: np.abs(ours[name] - array) for name, array in theirs.items()}
    found = {name: float((gap[ids != 0] if gap.ndim == 3 else gap).max()) for name, gap in gaps.items()}
    print(found)
    return found


@pytest.mark.parametrize("case", THEIRS)
def test_their_model_computes_the_same_here(root, case):
    found = differences(root / "theirs" / case, root / "theirs" / case)
    assert max(found.values()) < 1e-4
    assert ("pair_logits" in found) == ("pretraining" in THEIRS[case][1].lower())


@pytest.mark.parametrize("case", [KNOWN_MISS if case == "paddlenlp albert" else case for case in OURS])
def test_our_model_computes_the_same_there(root, case):
    found = differences(root / "ours" / case, root / "exported" / case)
    assert max(found.values()) < 1e-4
    assert len(found) == (1 if "body" in case else 2 if "causal" in case or "norm" in case else 3)


def test_an_albert_that_paddlenlp_cannot_express_differs_only_in_word_logits(root):
    found = differences(root / "ours" / "paddlenlp albert", root / "exported" / "paddlenlp albert")
    assert found.pop("word_logits") < 5e-4
    assert max(found.values()) < 1e-4
    assert "in the word head" in (root / "ours" / "paddlenlp albert" / "notes.txt").read_text()


@pytest.mark.parametrize("case", INEXACT)
def test_an_inexact_export_reports_about_the_real_difference(root, case):
    found = differences(root / "ours" / case, root / "exported" / case)
    reported = re.search(r"states differ by up to (\S+),", (root / "ours" / case / "notes.txt").read_text())
    assert found["states"] > 1e-3
    assert 1 / 3 < float(reported[1]) / found["states"] < 3


@pytest.mark.parametrize("case", [case for case in THEIRS if "stored" not in case])
def test_in_and_out_again_is_bit_identical(root, case, tmp_path):
    def tensors(folder):
        if case.startswith("hf"):
            return load_file(folder / "model.safetensors")
        content = pickle.loads((folder / "model_state.pdparams").read_bytes())
        return {name: array for name, array in content.items() if name.endswith(("weight", "bias"))}

    export(ExportOptions(model=root / "theirs" / case, format=case.split()[0], out=tmp_path / "again"))
    expected = tensors(root / "theirs" / case)
    if "pre-norm" in case:  # no token reads the row at the padding id
        expected["roberta_prelayernorm.embeddings.position_embeddings.weight"][0] = 0
    assert_identical(tensors(tmp_path / "again"), expected)
