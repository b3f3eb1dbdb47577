"""The real Hugging Face client, against a small hub on this machine."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from ernie_pt import InputError
from ernie_pt.hub import locate
from tests.support import run_python

INDEX = json.dumps({"weight_map": {"x": "part.safetensors"}})
REPOSITORIES = {
    "team/both": {"config.json": "{}", "vocab.txt": "v", "model.safetensors": "s", "pytorch_model.bin": "p"},
    "team/shards": {"config.json": "{}", "model.safetensors.index.json": INDEX, "part.safetensors": "s"},
    "team/words": {"vocab.txt": "v", "run_me.py": "r"},
    "team/both@v1": {"config.json": "{}", "merges.txt": "m"},
    "team/nested": {"small/config.json": "{}", "small/model.safetensors": "s"},
    "team/gated": {"config.json": "{}"},
    "team/decoder": {"config.json": '{"model_type": "gpt2"}', "vocab.json": "{}", "model.safetensors": "s"},
    "team/vectors": {
        "config.json": "{}",
        "modules.json": json.dumps([{"path": ""}, {"path": "1_Pooling"}, {"path": "../other"}]),
        "sentence_bert_config.json": "{}",
        "config_sentence_transformers.json": "{}",
        "1_Pooling/config.json": "{}",
        "onnx/config.json": "{}",
    },
}
LOCATE = """
import json, os, sys
from ernie_pt.hub import InputError, locate

for name, weights in json.loads(sys.argv[1]):
    try:
        print(*sorted(os.listdir(locate(name, weights))))
    except InputError as error:
        print(error)
"""


READ = """
from ernie_pt import InputError
from ernie_pt.model.formats import read_model

try:
    read_model("team/decoder")
except InputError as error:
    print(error)
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0].removeprefix("/api/models").removeprefix("/")
        name, _, rest = path.replace("/revision/", "/resolve/").partition("/resolve/")
        revision, _, file = rest.partition("/")
        key = name if revision in ("", "main", commit_of(name)) else f"{name}@{revision}"
        key = next((each for each in REPOSITORIES if commit_of(each) == revision), key)
        files = REPOSITORIES.get(key, {})
        listing = json.dumps(
            {"id": name, "sha": commit_of(key), "siblings": [{"rfilename": f} for f in files]}
        )
        body = (files[file] if file else listing).encode()
        self.server.asked.append(f"{name}/{file}")
        if name == "team/gated" and file:
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
        else:
            self.send_response(200 if files else 404)
        if name in REPOSITORIES and not files:
            self.send_header("X-Error-Code", "RevisionNotFound")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Repo-Commit", commit_of(key))
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


def commit_of(key):
    return hashlib.sha1(key.encode()).hexdigest()


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(server, tmp_path):
    settings = {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HOME": str(tmp_path / "home"),
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_HUB_OFFLINE": "0",
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
        "no_proxy": "127.0.0.1",
    }
    return lambda *arguments: run_python("-c", *arguments, env=settings, cwd=tmp_path).stdout.splitlines()


def test_only_needed_files_are_fetched_and_they_serve_offline(server, run):
    def ask(*wishes):
        return run(LOCATE, json.dumps(wishes))

    online = ask(
        *(["team/both", False], ["team/both", True], ["team/shards", True]),
        *(["team/words", True], ["team/typo", True], ["ernie-1.0", True]),
        *(["team/both@v1", False], ["team/nested:small", True], ["team/vectors", False]),
        *(["team/both@v2", False], ["team/nested", True], ["team/gated", True]),
        [f"team/both@{commit_of('team/both@v1')}", False],
    )
    server.shutdown()
    server.server_close()
    assert online[:3] == [
        "config.json vocab.txt",
        "config.json model.safetensors vocab.txt",
        "config.json model.safetensors.index.json part.safetensors",
    ]
    assert "has no weights" in online[3]
    assert "does not offer it (HTTP 404)" in online[4]
    assert online[5].startswith("nghuyong/ernie-1.0-base-zh: ") and "PaddlePaddle/ERNIE" in online[5]
    assert online[6:9] == [
        "config.json merges.txt",
        "config.json model.safetensors",
        "1_Pooling config.json config_sentence_transformers.json modules.json sentence_bert_config.json",
    ]
    assert "has no branch, tag or commit v2" in online[9]
    assert "add it to the name, as in :small" in online[10]
    assert "it is gated. Accept its terms at https://huggingface.co/team/gated" in online[11]
    assert online[12] == online[6]

    offline = ask(
        *(["team/both", True], ["team/shards", True], ["team/words", False], ["team/typo", True]),
        *(["team/both@v1", False], ["team/nested:small", True], ["team/vectors", False]),
    )
    assert offline[:3] == [*online[1:3], "vocab.txt"]
    assert "cannot be reached" in offline[3]
    assert offline[4:] == online[6:9]


def test_a_model_that_we_cannot_run_is_refused_after_its_config_alone(server, run):
    (message,) = run(READ)
    assert "gpt2" in message
    assert {each for each in server.asked if "team" in each} == {"team/decoder/", "team/decoder/config.json"}


def test_an_existing_path_comes_back_unchanged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ernie-1.0").mkdir()
    assert locate("ernie-1.0") == Path("ernie-1.0")


@pytest.mark.parametrize(
    "name",
    [
        "",
        "modle",
        "runs/typo",
        "./a/b",
        "a/b/c",
        "/no/where",
        "data/vocab.txt",
        "runs/typo@v1",
        "a/b:../c",
        "a/b@",
    ],
)
def test_a_mistyped_path_never_reaches_the_network(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("ernie_pt.hub._Repository")
    Path("runs").mkdir()
    with pytest.raises(InputError, match="no such folder or file"):
        locate(name)


def test_a_short_name_without_a_copy_says_where_to_get_one():
    with pytest.raises(InputError, match="PaddlePaddle/ERNIE"):
        locate("ernie-tiny")
