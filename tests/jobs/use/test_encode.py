import gzip
import io
import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ernie_pt import EncodeOptions, InputError, encode
from tests.support.tiny_models import TOKENIZER, padded_call, random_texts, run_here, save_model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return folder, save_model(folder)


def run(model, **options):
    return encode(EncodeOptions(model=model[0], **{"fused_ops": False, **options}))


@pytest.mark.parametrize("pooling", ["mean", "pooled", "tokens"])
def test_vectors_are_those_of_each_text_alone_in_input_order(model, pooling):
    texts = random_texts(25, 30)
    rows = [TOKENIZER.encode(text, truncate_to=22)[0] for text in texts]
    expected = []
    for pooled, states in (padded_call(model[1], row) for row in rows):
        states = states.numpy()
        expected.append({"mean": [states.mean(axis=0)], "pooled": [pooled], "tokens": states}[pooling])
    # Several groups of several batches.
    result = run(model, texts=texts, pooling=pooling, batch_tokens=30, fused_ops=True)
    np.testing.assert_allclose(result.vectors, np.concatenate(expected), atol=1e-4)
    assert result.lengths.tolist() == [len(row) for row in rows]
    assert result.truncated == sum(len(text.split()) > 22 for text in texts) > 0


def test_a_pooler_that_reads_the_mean_gets_it(tmp_path):
    network = save_model(tmp_path, pooler_input="mean", has_pair_head=False)
    pooled, _ = padded_call(network, TOKENIZER.encode("red cat sits")[0])
    found = run([tmp_path], texts=["red cat sits", "dog"], pooling="pooled").vectors
    np.testing.assert_allclose(found[0], pooled, atol=1e-5)


def test_very_long_texts_keep_their_first_tokens(model):
    long = run(model, texts=["red cat " * 5000, " " * 9000 + "red cat red", "red cat red"], max_seqlen=5)
    np.testing.assert_allclose(long.vectors[:2], long.vectors[[2, 2]], atol=1e-5)
    assert long.truncated == 1


def test_files_give_a_row_for_each_line(model, tmp_path, capsys, caplog):
    texts = ["red cat", "", "猫 sits"]
    (tmp_path / "a.txt").write_bytes("\r\n".join([*texts, "", ""]).encode("utf-16"))
    records = "\n\n".join(json.dumps({"text": text}) for text in texts)
    (tmp_path / "b.gz").write_bytes(gzip.compress(records.encode()))
    files, out = [str(tmp_path / "a.txt"), str(tmp_path / "b.gz")], tmp_path / "new" / "v.npy"
    run_here("encode", str(model[0]), *files, "--out", str(out), "--pooling", "tokens", "--json")
    assert (
        json.loads(capsys.readouterr().out)["shape"] == [20, 32] and "2 of 6 texts are empty" in caplog.text
    )
    assert np.load(out.with_name("v.lengths.npy")).tolist() == [4, 2, 4] * 2
    expected = run(model, texts=texts * 2, pooling="tokens").vectors
    np.testing.assert_allclose(np.load(out), expected, atol=1e-4)


def test_vectors_reach_the_disk_while_the_input_is_still_being_read(model, tmp_path, monkeypatch):
    written = []

    def long_input(*_):
        yield from ["there".ljust(100)] * 2000
        written.extend(path.stat().st_size for path in tmp_path.iterdir())

    monkeypatch.setattr("ernie_pt.jobs.use.encode.read_texts", long_input)
    result = run(model, inputs="-", out=tmp_path / "v.npy", batch_tokens=100)
    assert result.vectors.shape == (2000, 32) and sum(written) > result.vectors.nbytes / 2


def test_a_table_gives_a_vector_for_each_row(model, tmp_path):
    texts = random_texts(50, 10)
    (tmp_path / "dev.tsv").write_text("sentence\tlabel\n" + "".join(f"{text}\t1\n" for text in texts))
    found = run(model, inputs=tmp_path / "dev.tsv").vectors
    np.testing.assert_array_equal(found, run(model, texts=texts).vectors)


def test_vectors_go_through_a_pipe_and_never_over_the_input(model, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.npy")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_bytes)
        vectors = run(model, texts=["red cat", "猫"], out=pipe).vectors
    np.testing.assert_array_equal(np.load(io.BytesIO(received.result())), vectors)
    np.testing.assert_array_equal(vectors, run(model, texts=["red cat", "猫"]).vectors)
    assert pipe.is_fifo()
    (tmp_path / "in.txt").write_text("red\n")
    (tmp_path / "v.lengths.npy").symlink_to("in.txt")
    with pytest.raises(InputError, match=r"is the input file .*in\.txt"):
        run(model, inputs=tmp_path / "in.txt", out=tmp_path / "v.npy", pooling="tokens")


def test_a_bad_line_is_named_and_an_earlier_output_survives(model, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": "red"}\n{"text": \n')
    (tmp_path / "v.npy").write_text("earlier")
    with pytest.raises(InputError, match=r"in\.jsonl, line 2"):
        run(model, inputs=tmp_path / "in.jsonl", out=tmp_path / "v.npy")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.jsonl", "v.npy"]
    assert (tmp_path / "v.npy").read_text() == "earlier"

    (tmp_path / "in.jsonl").write_text("\n")
    with pytest.raises(InputError, match="no text"):
        run(model, inputs=tmp_path / "in.jsonl")


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"without": "pooler."}, {"pooling": "pooled"}, "no pooler"),
        ({"causal": True}, {"pooling": "pooled"}, "is causal"),
        ({}, {"pooling": "cls"}, "mean, pooled, tokens"),
        ({}, {"out": "vectors.txt"}, r"ends in \.npy"),
        ({}, {"texts": ["red", None]}, "Item 2"),
    ],
)
def test_refusals(tmp_path, settings, options, message):
    save_model(tmp_path, **settings)
    with pytest.raises(InputError, match=message):
        run([tmp_path], **{"texts": "red", **options})
