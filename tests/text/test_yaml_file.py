import pytest
import yaml

from ernie_pt import InputError
from ernie_pt.text.yaml_file import Section


def read(tmp_path, content, **options):
    (tmp_path / "a.yaml").write_bytes(content)
    return Section.read(tmp_path / "a.yaml", "pairs", **options)


@pytest.mark.parametrize("end", [b"", b"\n", b"\r\n\r\n"])
def test_values_are_the_strings_that_pyyaml_reads(tmp_path, end):
    content = b"labels: [no, 1e-4, null]\npadded: ' a '\nnone: []\nblock: |+\n  two\n  lines" + end
    section = read(tmp_path, content)
    assert {key: section.value(key) for key in section.nodes} == yaml.load(content, yaml.BaseLoader)


def test_merged_keys_lose_to_a_mappings_own_and_keep_their_lines(tmp_path):
    content = b"a: &a\n  x: one\n  y: two\nb:\n  y: three\n  <<: *a\n"
    merged = read(tmp_path, content).section("b")
    assert {key: merged.text(key) for key in merged.nodes} == yaml.safe_load(content)["b"]
    assert (merged.lines["x"], merged.lines["y"]) == (2, 5)


@pytest.mark.parametrize("content", [b"", b"# a comment\n", b"---\n", b"{}"])
def test_an_empty_file_is_refused_unless_it_is_allowed(tmp_path, content):
    assert read(tmp_path, content, may_be_empty=True).nodes == {}
    with pytest.raises(InputError, match="is empty: expected pairs"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a: 1\nb: 2\na: 3", "line 3: 'a' is also on line 1"),
        ("a: 1\nb: 中文".encode("gb18030"), "line 2: .*UTF-8"),
        (b"\n- a", "line 2: expected pairs"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
