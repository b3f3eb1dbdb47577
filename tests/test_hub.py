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

REVISION = "a" * 40
INDEX = json.dumps({"weight_map": {"x": "part.safetensors"}})
REPOSITORIES = {
    "team/both": {"config.json": "{}", "vocab.txt": "v", "model.safetensors": "s", "pytorch_model.bin": "p"},
    "team/shards": {"config.json": "{}", "model.safetensors.index.json": INDEX, "part.safetensors": "s"},
    "team/words": {"vocab.txt": "v", "run_me.py": "r"},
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


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        name, _, file = path.removeprefix("/api/models").removeprefix("/").partition("/resolve/")
        files = REPOSITORIES.get(name, {})
        listing = json.dumps({"id": name, "sha": REVISION, "siblings": [{"rfilename": f} for f in files]})
        body = (files[file.partition("/")[2]] if file else listing).encode()
        self.send_response(200 if files else 404)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Repo-Commit", REVISION)
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


def test_only_needed_files_are_fetched_and_they_serve_offline(tmp_path):
    def ask(*wishes):
        return run_python("-c", LOCATE, json.dumps(wishes), env=settings, cwd=tmp_path).stdout.splitlines()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            "no_proxy": "127.0.0.1",
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            online = ask(
                *(["team/both", False], ["team/both", True], ["team/shards", True]),
                *(["team/words", True], ["team/typo", True], ["ernie-1.0", True]),
            )
        finally:
            server.shutdown()
    assert online[:3] == [
        "config.json vocab.txt",
        "config.json model.safetensors vocab.txt",
        "config.json model.safetensors.index.json part.safetensors",
    ]
    assert "has no weights" in online[3]
    assert "does not offer it (HTTP 404)" in online[4]
    assert online[5].startswith("nghuyong/ernie-1.0-base-zh: ") and "PaddlePaddle/ERNIE" in online[5]

    offline = ask(["team/both", True], ["team/shards", True], ["team/words", False], ["team/typo", True])
    assert offline[:3] == [*online[1:3], "vocab.txt"]
    assert "cannot be reached" in offline[3]


def test_an_existing_path_comes_back_unchanged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ernie-1.0").mkdir()
    assert locate("ernie-1.0") == Path("ernie-1.0")


@pytest.mark.parametrize("name", ["", "modle", "runs/typo", "./a/b", "a/b/c", "/no/where", "data/vocab.txt"])
def test_a_mistyped_path_never_reaches_the_network(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("ernie_pt.hub._fetch")
    Path("runs").mkdir()
    with pytest.raises(InputError, match="no such folder or file"):
        locate(name)


def test_a_short_name_without_a_copy_says_where_to_get_one():
    with pytest.raises(InputError, match="PaddlePaddle/ERNIE"):
        locate("ernie-tiny")
