"""Recipes and data small enough to train on in a test."""

import numpy as np
import soundfile
from PIL import Image

TINY = {
    "image-paper": ["width=0.03125", "secrets=2", "batch=1", "val_limit=3", "window=0.25"],
    "audio-paper": ["width=0.016", "batch=2", "val_limit=2"],
}
COMMON = ["precision=fp32", "device=cpu", "log_every=1", "val_every=2", "steps=4"]


def settings(family, *more):
    return [*TINY[family], *COMMON, *more]


def arguments(family, data, out, *more):
    """The `train` command line for a tiny model."""
    changes = [part for change in settings(family, *more) for part in ("--set", change)]
    return ["train", family, "--data", str(data), "--val", str(data), "--out", str(out), *changes]


def picture(seed, height=256, width=256):
    coarse = np.random.default_rng(seed).integers(256, size=(6, 6, 3), dtype=np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def hum(seed, samples=16_000):
    pitch = np.random.default_rng(seed).uniform(100, 220)
    phase = 2 * np.pi * pitch * np.arange(samples) / 16_000
    return sum(0.1 / n * np.sin(n * phase) for n in range(1, 5)).astype(np.float32)


def write_data(family, folder, count=5):
    folder.mkdir()
    for seed in range(count):
        if family.startswith("image"):
            Image.fromarray(picture(seed, 40, 48)).save(folder / f"{seed}.png")
        else:
            soundfile.write(folder / f"{seed}.wav", hum(seed, 12_000), 16_000)
    return folder
