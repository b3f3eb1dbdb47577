import json

import numpy as np
import pytest

from ernie_pt import FillMaskOptions, InputError, fill_mask
from tests.support import STORED
from tests.support.model_folders import save_random
from tests.support.tiny_models import PIECES, TOKENIZER, log_probabilities, run_here, save_model


def test_each_mask_gets_the_likeliest_tokens(tmp_path, capsys):
    network, text = save_model(tmp_path), "red [MASK] sits [MASK]"
    run_here("fill-mask", str(tmp_path), text, "--top_k", "3", "--json")
    (result,) = json.loads(capsys.readouterr().out)
    chances = np.exp(log_probabilities(network, TOKENIZER.encode(text)[0]))[[2, 4], : len(PIECES)]
    for found, row in zip(result["masks"], chances, strict=True):
        best = np.argsort(-row)[:3]
        assert [each["token"] for each in found] == [PIECES[index] for index in best]
        assert [each["probability"] for each in found] == pytest.approx(row[best], rel=1e-3)


def test_a_model_with_a_mask_token_of_its_own_takes_either(tmp_path):
    save_random(tmp_path, STORED / "vocab-v2-byte-bpe")
    usual, own = fill_mask(FillMaskOptions(model=tmp_path, texts=["a [MASK] b", "a <mask> b"], top_k=11))
    assert usual.masks == own.masks and " b" in [each.token for each in own.masks[0]]
    assert own.filled == f"a{own.masks[0][0].token} b"
    with pytest.raises(InputError, match=r"no \[MASK\] or <mask>"):
        fill_mask(FillMaskOptions(model=tmp_path, texts="a b"))


def test_terminal_escapes_in_a_text_are_shown_as_text(tmp_path, capsys):
    save_model(tmp_path)
    run_here("fill-mask", str(tmp_path), "\x1b[2J [MASK]")
    assert capsys.readouterr().out.startswith("\\x1b[2J [MASK]\n")


@pytest.mark.parametrize(
    ("model", "text", "message"),
    [
        ({}, "red cat", r"no \[MASK\]"),
        ({}, "cat " * 30 + "[MASK]", "33 tokens"),
        ({"causal": True}, "[MASK]", "cannot fill masks"),
        ({"without": "mlm"}, "[MASK]", "cannot fill masks"),
    ],
)
def test_refusals(tmp_path, model, text, message):
    save_model(tmp_path, **model)
    with pytest.raises(InputError, match=message):
        fill_mask(FillMaskOptions(model=tmp_path, texts=text))
