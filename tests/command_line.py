"""Running the program from tests, in this process or as its own."""

import subprocess
import sys
from dataclasses import dataclass

import pytest

from stegkey_edge.cli.main import run

PROGRAM = [sys.executable, "-m", "stegkey_edge"]


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    def fails(self, code, cause):
        """Whether it ended with this code, a line naming `cause`, and a line of cure."""
        lines = self.err.splitlines()
        assert self.code == code, self.err
        assert lines[-2].startswith("Error: ") and cause in lines[-2], self.err
        return True


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Call as `cli("keygen", "a.npy")`; runs in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        capfd.readouterr()
        code = run([str(argument) for argument in arguments])
        return Result(code, *capfd.readouterr())

    return call


def spawn(*arguments, **options):
    """Run the program as a process of its own; stdout and stderr come back as bytes."""
    command = [*PROGRAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, timeout=300, **options)
