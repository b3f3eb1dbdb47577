"""A student of a published teacher computes the same in the real transformers and PaddleNLP."""

import pytest

from ernie_pt import DistillOptions, ExportOptions, distill, export
from tests.interop.support import SMALL_BERT, ask_peer
from tests.interop.test_round_trips import TEXTS, differences
from tests.support.distilling import write_student
from tests.support.pretraining import settings, write_shard

pytestmark = pytest.mark.interop


def test_a_student_exports_to_both_peers(tmp_path):
    student, shape = tmp_path / "student", write_student(tmp_path / "shape.json", num_attention_heads=1)
    recipe = {"teacher": SMALL_BERT, "from_pretrained": None, "model": shape, "layer_steps": 3}
    distill(DistillOptions(**settings(write_shard(tmp_path / "train.gz"), student, **recipe)))
    for peer in ("hf", "paddlenlp"):
        out = tmp_path / peer
        export(ExportOptions(model=student, format=peer, out=out))
        ask_peer(peer, [["run", {"folder": out, "texts": TEXTS, "result": out / "peer.npz"}]], tmp_path)
        found = differences(student, out)
        assert len(found) == 3 and max(found.values()) < 1e-4
