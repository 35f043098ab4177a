"""These tests run the debug build on files that other programs wrote, and have those read ours."""

import shlex
import subprocess
from pathlib import Path

import pytest

BINARY = Path(__file__).resolve().parents[1] / "target" / "debug" / "abreast"


@pytest.fixture
def abreast(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(arguments, status=0, stdin=b""):
        done = subprocess.run([BINARY, *shlex.split(arguments)], input=stdin, capture_output=True, timeout=60)
        assert done.returncode == status, (done.stdout + done.stderr).decode()
        return (done.stdout + done.stderr).decode()

    return run
