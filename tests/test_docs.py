"""The manual's `sh` and `python` blocks run, its other commands exist, and its links work."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from stegkey_edge.cli.main import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    str(p.relative_to(ROOT)) for pattern in ("*.md", "[a-z]*/*.md") for p in ROOT.glob(pattern)
)
RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if any(kind in RUNNERS for kind, _ in blocks(p))]
)
def test_examples_run(page, tmp_path):
    (tmp_path / "export").mkdir()
    (tmp_path / "export" / "paper-small").symlink_to(ROOT / "export" / "paper-small")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    for kind, code in blocks(page):
        if "ffmpeg" in code and not shutil.which("ffmpeg"):
            pytest.skip("needs ffmpeg")
        if "build-engine" in code:
            pytest.importorskip("tensorrt_rtx_bindings")
        if kind in RUNNERS:
            done = subprocess.run(
                [*RUNNERS[kind], code], cwd=tmp_path, env=environment, capture_output=True
            )
            assert done.returncode == 0, f"{code}\n{done.stderr.decode()}"


@pytest.mark.parametrize("page", PAGES)
def test_every_command_and_option_exists(page, cli):
    text = (ROOT / page).read_text().replace("\\\n", " ")
    for command, rest in re.findall(r"(?:^|[`$|/] ?)stegkey-edge ([a-z-]+)([^`|#\n]*)", text, re.M):
        assert command in COMMANDS
        known = re.findall(r"--[\w-]+", cli(command, "--help").out)
        assert {word for word in shlex.split(rest) if word.startswith("--")} <= set(known), command


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
