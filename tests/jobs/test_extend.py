import numpy as np
import pytest

from ernie_pt import ErnieTokenizer, InputError
from ernie_pt.jobs.extend import ExtendOptions, extend
from ernie_pt.model.formats import read_model
from tests.support import GOLDEN, run_cli
from tests.support.model_folders import encode_pairs, outputs, save_random

WORDS = ["lampkeeper", "灯塔", "polished"]


@pytest.mark.parametrize("spare_rows", [0, 2, 10])
def test_new_words_keep_old_ids_and_start_from_their_pieces(tmp_path, spare_rows):
    model = save_random(tmp_path / "model", vocab_size=213 + spare_rows)
    (tmp_path / "words.txt").write_text("lampkeeper\t31\r\n\r\n the\r\n灯塔\r\nPolished\r\n灯塔", "utf-8-sig")
    extend(ExtendOptions(model=model, out=tmp_path / "out", words=tmp_path / "words.txt"))
    old, new = (ErnieTokenizer.from_pretrained(folder) for folder in (model, tmp_path / "out"))
    before, after = read_model(model), read_model(tmp_path / "out")
    assert new.vocab == old.vocab | {word: 213 + index for index, word in enumerate(WORDS)}
    assert after.config.vocab_size == 213 + max(3, spare_rows)
    for name in ("word_emb.weight", "mlm_bias"):
        assert np.array_equal(after.weights[name][:213], before.weights[name][:213])
        for word in WORDS:
            pieces = old.convert_tokens_to_ids(old.tokenize(word))
            assert new.tokenize(word) == [word]
            expected = sum(before.weights[name][piece] for piece in pieces) / len(pieces)
            np.testing.assert_allclose(after.weights[name][new.vocab[word]], expected, atol=1e-6)


def test_a_longer_table_reads_long_texts_and_changes_nothing_for_short_ones(tmp_path):
    run_cli("extend", GOLDEN / "model", "--max_positions", 150, "--out", tmp_path)
    short = encode_pairs(tmp_path, [["He polished the lamp."]])
    assert np.array_equal(outputs(tmp_path, *short)["states"], outputs(GOLDEN / "model", *short)["states"])
    assert outputs(tmp_path, *encode_pairs(tmp_path, [["the " * 148]]))["states"].shape == (1, 150, 32)
    table = read_model(tmp_path).weights["pos_emb.weight"]
    assert np.array_equal(table[65:], table[:-65])


@pytest.mark.parametrize(
    ("words", "positions", "message"),
    [
        (None, None, "nothing to do"),
        (None, 64, "already has 65"),
        (None, 10**12, "must be between"),
        (b"\n \n", None, "has no words"),
        (b"fine\n" + b"long " * 50, None, "line 2: expected one word a line"),
        (b"fine\ncaf\xe9\n", None, "line 2: not valid UTF-8"),
    ],
)
def test_mistakes_are_refused(tmp_path, words, positions, message):
    (tmp_path / "words.txt").write_bytes(words or b"")
    file = words and tmp_path / "words.txt"
    with pytest.raises(InputError, match=message):
        extend(
            ExtendOptions(model=GOLDEN / "model", out=tmp_path / "out", words=file, max_positions=positions)
        )
    assert not (tmp_path / "out").exists()
