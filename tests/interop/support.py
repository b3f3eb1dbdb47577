"""Starts the peers, each in its own environment."""

import json
import os
import subprocess

from tests.support import ROOT

SMALL_BERT = "google/bert_uncased_L-2_H-128_A-2"
ALBERT = "albert/albert-base-v2"
_PEERS = {"hf": ("torch", "peer_transformers.py"), "paddlenlp": ("paddlenlp", "peer_paddlenlp.py")}


def run_in(environment, *arguments, scratch, given=None):
    python = ROOT / ".peers" / environment / "bin" / "python"
    assert python.exists(), f"{python} is missing: run make test-interop"
    result = subprocess.run(
        [python, *map(str, arguments)],
        input=given,
        capture_output=True,
        text=True,
        timeout=600,
        cwd=scratch,
        env={**os.environ, "HF_HUB_OFFLINE": "1", "PPNLP_HOME": str(scratch / "paddlenlp-home")},
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]
    return result.stdout


def ask_peer(peer, jobs, scratch):
    """Run all the jobs in one process, because a peer takes seconds to import."""
    environment, script = _PEERS[peer]
    given = json.dumps(jobs, default=str)
    run_in(environment, ROOT / "tests" / "interop" / script, scratch=scratch, given=given)
