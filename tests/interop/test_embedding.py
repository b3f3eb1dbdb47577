"""A model that was trained for embeddings gives our vectors in sentence-transformers."""

import json

import numpy as np
import pytest

from ernie_pt import ExportOptions, export, finetune
from tests.interop.support import SMALL_BERT, run_in
from tests.support import ROOT
from tests.support.embedding import made_up, vectors
from tests.support.finetuning import options, write_tasks

pytestmark = pytest.mark.interop

TEXTS = ["The keeper lit the lamp.", "", "  Zürich 北京 ", "It rained, and the river rose. " * 8]


def test_the_export_gives_our_vectors_at_each_width(tmp_path):
    jobs, poolings = [], ("mean", "cls")
    for pooling in poolings:
        tasks = write_tasks(tmp_path, search=made_up(tmp_path, pooling=pooling, widths=[32]))
        run, out = tmp_path / pooling, tmp_path / f"{pooling}-out"
        finetune(options(tasks, run, from_pretrained=SMALL_BERT, max_seqlen=24))
        export(ExportOptions(model=run, format="sentence-transformers", out=out))
        for name, cut in (("whole", {}), ("cut", {"truncate_dim": 32, "normalize_embeddings": True})):
            jobs.append(["encode", {"folder": out, "texts": TEXTS, "result": f"{run}-{name}.npy", **cut}])
    given = json.dumps(jobs, default=str)
    run_in("torch", ROOT / "tests" / "interop" / "peer_sentences.py", scratch=tmp_path, given=given)

    for pooling in poolings:
        ours = vectors(tmp_path / pooling, TEXTS)
        np.testing.assert_allclose(np.load(tmp_path / f"{pooling}-whole.npy"), ours, atol=1e-5)
        cut = vectors(tmp_path / pooling, TEXTS, width=32)
        np.testing.assert_allclose(np.load(tmp_path / f"{pooling}-cut.npy"), cut, atol=1e-5)
