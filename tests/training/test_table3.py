import json

import pytest
from tiny_training import settings, write_data


@pytest.fixture
def reproduce(cli, tmp_path):
    photos = write_data("image", tmp_path / "photos", count=7)
    changes = [part for change in settings("image-paper") for part in ("--set", change)]
    sources = ["--data", str(photos), "--val", str(photos), "--out", "runs", "--runtime", "cpu"]
    return lambda *more: cli("reproduce", *sources, *changes, *more)


def test_one_command_trains_exports_and_measures_in_the_time_given(reproduce, tmp_path):
    result = reproduce("--minutes", "0.001", "--set", "steps=1000000", "--limit", "4")
    assert result.code == 0, result.err
    assert "measured" in result.out and "33.05 / 0.9292" in result.out
    assert (tmp_path / "runs" / "n2-Kp" / "model" / "hider.fp16.onnx").exists()


def test_too_few_photos_are_refused_before_training(reproduce, tmp_path):
    reproduce("--table3", "--limit", "6").fails(1, "only 6 photos")
    assert not (tmp_path / "runs").exists()


@pytest.mark.slow
def test_table3_runs_all_eight_models(reproduce):
    report = json.loads(reproduce("--table3", "--set", "steps=1", "--json").out)
    found = [(model["published_key"], model["rows"][0]["secrets"]) for model in report.values()]
    assert found == [(key, n) for key in ("Kp", "Kl") for n in (1, 2, 3, 5)]
