import json

import numpy as np
import pytest

from ernie_pt.errors import InputError
from ernie_pt.prepare.upstream_shard import UpstreamShardOptions, make_pretrain_data
from propeller_data.shards.records import read_documents
from tests.support import GOLDEN, ROOT, run_python


def records(shard):
    return [
        {
            key: [part.tolist() for part in np.split(values, np.cumsum(document.sentence_lengths)[:-1])]
            for key, values in (("txt", document.token_ids), ("segs", document.segs))
        }
        for document in read_documents(shard)
    ]


def make(source, target):
    make_pretrain_data(UpstreamShardOptions(src=str(source), tgt=target, vocab=str(GOLDEN / "vocab.txt")))
    return records(target)


def test_upstreams_command_line_gives_upstreams_records(tmp_path):
    script, shard = ROOT / "tools" / "make_pretrain_data.py", tmp_path / "new" / "shard.gz"
    result = run_python(script, GOLDEN / "input.txt", shard, "--vocab", GOLDEN / "vocab.txt", "-v", "-c")
    golden = json.loads((GOLDEN / "records.json").read_bytes())
    assert records(shard) == [{"txt": each["txt"], "segs": each["segs"]} for each in golden]
    assert "##house" in result.stderr


def test_a_byte_order_mark_is_dropped(tmp_path):
    (tmp_path / "in.txt").write_bytes(b"\xef\xbb\xbf" + (GOLDEN / "input.txt").read_bytes())
    assert make(tmp_path / "in.txt", tmp_path / "shard.gz") == records(GOLDEN / "shard.gz")


@pytest.mark.parametrize(("content", "message"), [(b"one\n\ntwo \xff\n", "line 3"), (b"\n \n", "no text")])
def test_bad_input_leaves_no_shard(tmp_path, content, message):
    (tmp_path / "in.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        make(tmp_path / "in.txt", tmp_path / "shard.gz")
    assert [path.name for path in tmp_path.iterdir()] == ["in.txt"]


def test_the_source_is_never_overwritten(tmp_path):
    (tmp_path / "in.txt").write_text("one")
    with pytest.raises(InputError, match="an input"):
        make(tmp_path / "in.txt", tmp_path / "in.txt")
