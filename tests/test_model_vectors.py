"""A model folder of version 1, less its FP16 twins. Later releases must run it as it is."""

from pathlib import Path

import numpy as np
import pytest
from pictures import hider, photo, revealer
from sounds import speech

from stegkey_edge import AudioHider, AudioRevealer, Hider, Revealer
from stegkey_edge.image.arrays import psnr
from stegkey_edge.models import GRAPHS, Model
from stegkey_edge.networks.weights import Weights

FOLDER = Path(__file__).parent / "vectors" / "model"


def test_it_exchanges_images_with_the_bundled_model():
    for sender, receiver in [
        (Hider(FOLDER, "cpu"), revealer()),
        (hider(), Revealer(FOLDER, "cpu")),
    ]:
        hidden = sender.hide(photo(0), [photo(1)])
        assert psnr(photo(1), receiver.reveal(hidden.container, hidden.keys[0])) > 45


def test_it_hides_and_reveals_sound():
    hidden = AudioHider(FOLDER, "cpu").hide(speech())
    sound = AudioRevealer(FOLDER, "cpu").reveal(hidden.stego, hidden.key)
    assert np.allclose(sound.samples, speech(), atol=1e-3)


@pytest.mark.parametrize("medium", GRAPHS)
def test_its_weights_load(medium):
    assert Weights.read(FOLDER, medium).network().format_id() == Model.open(FOLDER, medium).format
