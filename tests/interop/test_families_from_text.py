"""Each family passes between ernie-pt and the peers together with a real tokenizer, from text to logits."""

import numpy as np
import pytest

from ernie_pt import DistillOptions, ErnieModel, ErnieTokenizer, ExportOptions, distill, export
from ernie_pt.hub import locate
from ernie_pt.model.families.table import FAMILIES
from ernie_pt.model.formats import read_model, write_ernie
from ernie_pt.model.nn.inference import language_network
from tests.interop.support import SMALL_BERT, ask_peer
from tests.interop.test_families import THEIR_SETTINGS
from tests.support import pretraining
from tests.support.families import SETTINGS, SHAPE, random_model

pytestmark = pytest.mark.interop

PAIR = ["The keeper polished the lamp, didn't he?", "Ships pass a café in 北京 at 9:45 every night."]
VOCABULARIES = {
    "roberta": "FacebookAI/roberta-base",
    "xlm-roberta": "FacebookAI/xlm-roberta-base",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "modernbert": "answerdotai/ModernBERT-base",
}
"""The other families get BERT's."""
IN_PADDLENLP = ("distilbert", "electra", "mobilebert", "deberta-v2")
CASES = [f"{maker} hf {family}" for family in SETTINGS for maker in ("theirs", "ours")]
CASES += [f"ours paddlenlp {family}" for family in IN_PADDLENLP]


def write_ours(folder, family, vocabulary):
    tokenizer = ErnieTokenizer.from_pretrained(vocabulary)
    model = random_model(family, vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_id)
    write_ernie(folder, model.config, model.weights)
    tokenizer.save_pretrained(folder)


def run_job(folder):
    return ["run", {"folder": folder, "texts": [PAIR], "result": folder / "peer.npz"}]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, jobs = tmp_path_factory.mktemp("texts"), {"hf": [], "paddlenlp": []}
    for case in CASES:
        maker, peer, family = case.split()
        vocabulary, folder = locate(VOCABULARIES.get(family, SMALL_BERT), weights=False), root / case
        if maker == "ours":
            write_ours(root / "ours" / case, family, vocabulary)
            export(ExportOptions(model=root / "ours" / case, format=peer, out=folder))
        else:
            settings = SHAPE | THEIR_SETTINGS[family]
            settings |= {"pad_token_id": ErnieTokenizer.from_pretrained(vocabulary).pad_id}
            del settings["vocab_size"]
            job = {"folder": folder, "kind": family, "settings": settings, "vocabulary": vocabulary}
            jobs[peer].append(
                ["make", job | {"architecture": FAMILIES[family].dialects[peer].classes["words"]}]
            )
        jobs[peer].append(run_job(folder))
    (root / "shape.json").write_text(
        '{"model_type": "mobilebert", "hidden_size": 128, "embedding_size": 32, "intra_bottleneck_size": 32,'
        ' "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}'
    )
    recipe = {
        "teacher": SMALL_BERT,
        "from_pretrained": None,
        "model": str(root / "shape.json"),
        "layer_steps": 3,
    }
    distill(
        DistillOptions(**pretraining.settings(pretraining.write_shard(root / "a.gz"), root / "run", **recipe))
    )
    export(ExportOptions(model=root / "run", format="hf", out=root / "student"))
    jobs["hf"].append(run_job(root / "student"))
    for peer, work in jobs.items():
        ask_peer(peer, work, root)
    return root


def assert_same(our_folder, their_folder):
    theirs, model = np.load(their_folder / "peer.npz"), language_network(read_model(our_folder))
    ids, types = ErnieTokenizer.from_pretrained(our_folder).encode(*PAIR)
    assert [list(ids)] == theirs["ids"].tolist()
    states = ErnieModel.forward(model, np.array([ids]), np.array([types]))[1]
    np.testing.assert_allclose(states, theirs["states"], atol=1e-4, rtol=0)
    if read_model(their_folder).has("MLM head"):
        np.testing.assert_allclose(model.word_logits(states), theirs["word_logits"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("case", CASES)
def test_a_pair_of_texts_gives_the_same_ids_states_and_logits(root, case):
    assert read_model(root / case).config.family == case.split()[2]
    assert_same(root / "ours" / case if case.startswith("ours") else root / case, root / case)


def test_a_mobilebert_student_goes_through_every_stage_and_opens_in_transformers(root):
    assert len(pretraining.column(root / "run", "loss")) == 3 + 3 + 6
    assert read_model(root / "student").config.family == "mobilebert"
    assert_same(root / "run", root / "student")
