"""Sentence models give the same vectors here and in sentence-transformers, whichever saved them."""

import json

import numpy as np
import pytest

from ernie_pt import EncodeOptions, ExportOptions, encode, export
from ernie_pt.hub import locate
from ernie_pt.model.formats.sentence_modules import SentenceModules, write_modules
from tests.interop.support import SMALL_BERT, run_in
from tests.support import ROOT

pytestmark = pytest.mark.interop

TEXTS = ["The keeper lit the lamp.", "", "  Zürich 北京 ", "It rained, and the river rose. " * 8]
PROMPTS = {"prompts": {"query": "Find this: ", "document": "text: "}, "default_prompt_name": "query"}
MODES = ["mean", "lasttoken", "cls", "weightedmean", "max", "mean_sqrt_len_tokens"]
THEIRS = {
    "first": {"pooling": {"pooling_mode": "cls"}, "normalize": True, "settings": {"truncate_dim": 40}},
    "all": {"pooling": {"pooling_mode": MODES}, "normalize": False, "settings": PROMPTS},
    "no-prompt": {
        "pooling": {"pooling_mode": MODES, "include_prompt": False},
        "normalize": True,
        "settings": PROMPTS,
    },
}
OURS = {"plain": {}, "chosen": {"pooling": "first", "normalize": True, "max_seqlen": 12}}
KEPT = SentenceModules(poolings=tuple(MODES), max_seqlen=20, pools_prompt=False, width=700, **PROMPTS)


def ask(jobs, scratch):
    given = json.dumps(jobs, default=str)
    run_in("torch", ROOT / "tests" / "interop" / "peer_sentences.py", scratch=scratch, given=given)


def encoding(folder):
    return ["encode", {"folder": folder, "texts": TEXTS, "result": f"{folder}.npy"}]


def vectors(model, **options):
    return encode(EncodeOptions(model=model, texts=TEXTS, fused_ops=False, **options)).vectors


def test_vectors_agree_in_and_out(tmp_path):
    export(ExportOptions(model=SMALL_BERT, format="hf", out=tmp_path / "source"))
    write_modules(tmp_path / "source", KEPT, 128)
    sources = {name: (SMALL_BERT, options) for name, options in OURS.items()}
    sources["kept"] = (tmp_path / "source", {})
    for name, (model, options) in sources.items():
        export(ExportOptions(model=model, format="sentence-transformers", out=tmp_path / name, **options))
    common = {"encoder": locate(SMALL_BERT), "length": 20}
    jobs = [["make", {"folder": tmp_path / name, **common, **parts}] for name, parts in THEIRS.items()]
    sources |= {name: (tmp_path / name, {}) for name in THEIRS}
    ask(jobs + [encoding(tmp_path / name) for name in sources], tmp_path)

    for name, (model, options) in sources.items():
        theirs = np.load(tmp_path / f"{name}.npy")
        np.testing.assert_allclose(vectors(model, **options), theirs, atol=1e-4, err_msg=name)
