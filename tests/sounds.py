"""Sounds and shared runners for the audio tests."""

from functools import cache

import numpy as np

from stegkey_edge import AudioHider, AudioRevealer
from stegkey_edge.audio.files import read_mono
from stegkey_edge.models import BUNDLED


@cache
def hider(precision=None):
    return AudioHider(runtime="cpu", precision=precision)


@cache
def revealer(precision=None):
    return AudioRevealer(runtime="cpu", precision=precision)


def speech(frames=None):
    """The bundled reading, repeated to `frames`."""
    sound = read_mono(BUNDLED / "samples" / "speech_librivox_2.wav")
    return sound if frames is None else np.resize(sound, frames)


def noise(*shape, level=0.2, seed=0):
    return np.random.default_rng(seed).normal(0, level, shape).astype(np.float32)
