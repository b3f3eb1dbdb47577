"""Each family's outputs and gradients, against transformers and PaddleNLP, both ways and with every head."""

import json
from typing import NamedTuple

import numpy as np
import pytest
from safetensors.numpy import save_file

from ernie_pt.model.families.table import FAMILIES
from ernie_pt.model.formats import read_model, write_pdparams
from ernie_pt.model.formats.convert import for_peer
from ernie_pt.model.formats.tensor_files import read_tensors
from ernie_pt.model.surgery import without_head
from ernie_pt.model.tensors import CLASSIFIER
from ernie_pt.tasks.heads import make_head
from tests.interop.support import run_in
from tests.support import ROOT
from tests.support.families import SETTINGS, SHAPE, outputs_and_gradients, random_model

pytestmark = pytest.mark.interop

ROWS = [np.random.default_rng(length).integers(5, 200, length).tolist() for length in (150, 2, 23)]
PEERS = {"hf": ("torch", "model.safetensors"), "paddlenlp": ("paddlenlp", "model_state.pdparams")}
TASKS = {"rows": ("classification", 3), "tagging": ("tagging", 3), "span": ("span", 2)}
THEIR_SETTINGS = {
    "roberta": {"type_vocab_size": 1, "pad_token_id": 1, "layer_norm_eps": 1e-3},
    "xlm-roberta": {"type_vocab_size": 1, "layer_norm_eps": 1e-5},
    "distilbert": {"hidden_dim": 48},
    "electra": {"embedding_size": 16, "layer_norm_eps": 1e-3},
    "mpnet": {"layer_norm_eps": 1e-3},
    "modernbert": {"pad_token_id": 3, "local_attention": 12, "classifier_pooling": "mean"},
    "mobilebert": {
        "embedding_size": 8,
        "intra_bottleneck_size": 16,
        "true_hidden_size": 16,
        "num_feedforward_networks": 3,
        "classifier_activation": True,
    },
    "deberta-v2": {
        "relative_attention": True,
        "position_buckets": 32,
        "position_biased_input": False,
        "pos_att_type": "p2c|c2p",
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
    },
}
"""In the peers' words, besides the shape."""
_BIASES = dict.fromkeys(("norm_bias", "attention_bias", "mlp_bias", "classifier_bias"), True)
_LAYER_TYPES = ["sliding_attention", "sliding_attention", "full_attention"]
VARIANTS = {
    "electra": {"unprojected": {"embedding_size": 32}},
    "modernbert": {"biased": {**_BIASES, "layer_types": _LAYER_TYPES, "local_rope_theta": 500.0}},
    "deberta-v2": {
        "absolute": {"position_biased_input": True, "position_buckets": -1, "max_relative_positions": 20},
        "convolved": {"conv_kernel_size": 3, "conv_act": "gelu", "type_vocab_size": 2},
    },
}


class Case(NamedTuple):
    maker: str
    peer: str
    family: str
    use: str
    variant: str = ""

    def __str__(self):
        return "-".join(filter(None, self))


def cases():
    for family in SETTINGS:
        for peer, dialect in FAMILIES[family].dialects.items():
            language = next(use for use in ("pretraining", "words", "body") if use in dialect.classes)
            for use in (language, *(use for use in TASKS if use in dialect.classes)):
                yield from (Case(maker, peer, family, use) for maker in ("theirs", "ours"))
            yield Case("theirs", peer, family, "body")
            yield from (Case("theirs", peer, family, language, each) for each in VARIANTS.get(family, ()))


CASES = list(dict.fromkeys(cases()))


def types(case):
    has_two = SETTINGS[case.family].get("type_vocab_size", 2) > 1
    return [[int(has_two and 2 * place > len(row)) for place in range(len(row))] for row in ROWS]


def head_of(use, weight, bias):
    labels = () if use == "span" else ("O", "B-a", "I-a")
    return make_head(TASKS[use][0], labels, {}, np.ascontiguousarray(weight), bias)


def our_model(case):
    if case.use not in TASKS:
        model = random_model(case.family)
        return without_head(model, "MLM head") if case.use == "body" else model, None
    values = np.random.default_rng(1).normal(0, 0.2, (33, TASKS[case.use][1])).astype(np.float32)
    return random_model(case.family), head_of(case.use, values[1:], values[0])


def their_model(case, folder):
    model = read_model(folder)
    if case.use not in TASKS:
        return model, None
    names = FAMILIES[case.family].dialects[case.peer].task_names(case.use)
    weight, bias = (read_tensors(folder / PEERS[case.peer][1])[names[name]] for name in CLASSIFIER.tensors)
    return model, head_of(case.use, weight.T if case.peer == "hf" else weight, bias)


def write(case, folder):
    model, head = our_model(case)
    conversion = for_peer(model, case.peer, head)
    assert (conversion.settings["model_type"], conversion.use) == (case.family, case.use)
    assert not conversion.inexact()
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(conversion.settings))
    tensors = {name: np.ascontiguousarray(array) for name, array in conversion.tensors.items()}
    if case.peer == "hf":
        save_file(tensors, folder / PEERS["hf"][1], {"format": "pt"})
    else:
        write_pdparams(folder / PEERS["paddlenlp"][1], tensors)


@pytest.fixture(scope="module")
def root(request, tmp_path_factory):
    """Have each peer make and run the models of the selected cases, in one process."""
    root, jobs = tmp_path_factory.mktemp("families"), {}
    items = [item for item in request.session.items if item.module is request.module]
    for case in dict.fromkeys(item.callspec.params["case"] for item in items):
        folder, work = root / str(case), jobs.setdefault(case.peer, [])
        if case.maker == "ours":
            write(case, folder)
        else:
            settings = SHAPE | THEIR_SETTINGS[case.family] | {"num_labels": TASKS.get(case.use, (0, 2))[1]}
            settings |= VARIANTS[case.family][case.variant] if case.variant else {}
            architecture = FAMILIES[case.family].dialects[case.peer].classes[case.use]
            work.append(["make", {"folder": folder, "architecture": architecture, "settings": settings}])
        work.append(["run", {"folder": folder, "rows": ROWS, "types": types(case)}])
    for peer, work in jobs.items():
        script = ROOT / "tests" / "interop" / "peer_families.py"
        run_in(PEERS[peer][0], script, peer, scratch=root, given=json.dumps(work, default=str))
    return root


@pytest.mark.parametrize("case", CASES, ids=str)
def test_states_logits_and_gradients_agree(root, case):
    folder = root / str(case)
    model, head = our_model(case) if case.maker == "ours" else their_model(case, folder)
    outputs, gradients, head_gradients = outputs_and_gradients(model, ROWS, types(case), head)
    expected = dict(np.load(folder / "outputs.npz"))
    assert outputs.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(outputs[name], array, atol=1e-4, rtol=0, err_msg=name)
    found = for_peer(gradients, case.peer, head_gradients).tensors
    expected = dict(np.load(folder / "gradients.npz"))
    assert len(expected) >= 20
    assert max(np.abs(array).max() for array in expected.values()) > 0.1
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, atol=1e-4, rtol=0, err_msg=name)


@pytest.mark.parametrize("case", [case for case in CASES if case.maker == "theirs"], ids=str)
def test_in_and_out_again_keeps_every_value_that_is_read(root, case):
    folder = root / str(case)
    model, head = their_model(case, folder)
    conversion, stored = for_peer(model, case.peer, head), read_tensors(folder / PEERS[case.peer][1])
    assert (conversion.settings["model_type"], conversion.use) == (case.family, case.use)
    for name in np.load(folder / "gradients.npz"):
        expected, found = stored[name], conversion.tensors[name]
        if "position_embeddings" in name:  # no token reads the rows up to the padding id
            expected, found = (each[-model.config.max_position_embeddings :] for each in (expected, found))
        assert (found.shape, found.tobytes()) == (expected.shape, expected.tobytes()), name
