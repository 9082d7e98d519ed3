"""The files in the top-level export/, engines/ and calibration/ folders."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from stegkey_edge.deployment.check import SAMPLES
from stegkey_edge.models import GRAPHS, Model

ROOT = Path(__file__).parents[2]


@pytest.fixture
def script(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_the_contract_names_every_tensor(paper_folder):
    page = (ROOT / "export" / "README.md").read_text()
    for model in (*Model.open_all(None), *Model.open_all(paper_folder)):
        section = page.split(f"## `{model.medium}-{model.family}`")[1].split("\n## ")[0]
        graphs = [
            onnx.load_from_string(model.read(f"{n}.onnx")).graph for n in GRAPHS[model.medium]
        ]
        names = {value.name for graph in graphs for value in (*graph.input, *graph.output)}
        assert set(re.findall(r"`(\w+)`", section)) == names


def test_profiles_are_printed_for_trtexec(script):
    lines = script("engines/profiles.py").splitlines()
    assert len(lines) == 4 and all("--stronglyTyped --noTF32" in line for line in lines)
    assert "--minShapes=stego:1x512,pad:1x512,step:1x1 " in lines[3]


def test_costs_are_measured_for_each_pairing(script, tmp_path, int8_folders):
    shutil.copy(min(SAMPLES.glob("*.wav")), tmp_path)
    table = script("calibration/measure.py", tmp_path, int8_folders["edge"])
    rows = [line.replace("|", " ").split() for line in table.splitlines()[4:-1]]
    assert [row[:2] for row in rows] == [
        [a, b] for a in ("FP32", "FP16", "INT8") for b in ("FP32", "FP16")
    ]
    assert {row[-1] for row in rows} == {"0.00"}


def test_setup_refuses_unknown_arguments_before_it_changes_anything(tmp_path):
    command = [ROOT / "engines" / "setup.sh", "--offline"]
    done = subprocess.run(
        command, env={"VENV": str(tmp_path / "venv")}, capture_output=True, text=True
    )
    assert done.returncode == 2 and "--offline DIR" in done.stderr
    assert not (tmp_path / "venv").exists()
