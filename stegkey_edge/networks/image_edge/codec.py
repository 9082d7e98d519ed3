"""The parts that define the stored format, and the encoder's choices within it."""

import hashlib
import math

import torch
from torch import Tensor, nn

from stegkey_edge.networks.image_edge.bitstream import Coded
from stegkey_edge.networks.image_edge.contexts import (
    LEAST_EXPONENT,
    MOST_EXPONENT,
    Contexts,
    first_exponent,
    step_of,
)
from stegkey_edge.networks.image_edge.quantiser import BANDS, GROUP, Codes, Quantiser, energy
from stegkey_edge.networks.image_edge.transform import Transform

_STEPS_PER_EXPONENT = 1024
# A little too much costs less than a little too little: only the weakest groups are dropped.
_FILL = 1.0


def levels(strength: Tensor) -> Tensor:
    return torch.log(strength + 1e-4) / math.log(2)


class Codec(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.transform = Transform()
        self.quantiser = Quantiser()
        self.contexts = Contexts(self.quantiser)

    def format_id(self) -> str:
        """Eight hex digits that name the fitted tables, and so the containers that they open."""
        tables = (self.transform.lap, self.transform.basis, self.contexts.centres)
        data = b"".join(table.cpu().numpy().astype("<f4").tobytes() for table in tables)
        return hashlib.sha256(data).hexdigest()[:8]

    def encode(self, coefficients: Tensor, bits: Tensor) -> Coded:
        """Code one tile's (192, cells) coefficients with the finest step that `bits` allow."""
        groups = coefficients.reshape(GROUP, -1)
        strength = energy(groups)
        level = levels(strength)
        exponent = first_exponent(level, bits)
        chosen = self.contexts.choose(strength / step_of(2 * exponent), level - exponent)
        centres = self.contexts.centres_of(chosen)
        exponent = self.contexts.corrected_exponent(exponent, level, centres, bits * _FILL)
        number = ((exponent - LEAST_EXPONENT) * _STEPS_PER_EXPONENT).round()
        step = self.step(number)
        codes = self.quantiser.quantise(groups, strength / (step * step), level - exponent, step)
        return Coded(number, chosen, centres, codes)

    def encode_steps(self, coefficients: Tensor) -> Codes:
        """The codes that a reader would get for coefficients already divided by their step."""
        groups = coefficients.reshape(GROUP, -1)
        strength = energy(groups)
        level = levels(strength)
        sent = self.contexts.centres_of(self.contexts.choose(strength, level)).clamp(max=1)
        codes = self.quantiser.quantise(groups, strength, level, groups.new_ones(1))
        return Codes(*(part * sent for part in codes))

    def step(self, number: Tensor) -> Tensor:
        return step_of((number / _STEPS_PER_EXPONENT + LEAST_EXPONENT).clamp(max=MOST_EXPONENT))

    def decode(self, codes: Codes, step: Tensor, key: Tensor, dtype: torch.dtype) -> Tensor:
        """(N, H, W, 3) pixels. `step` is one number, or one for each cell."""
        coefficients = self.quantiser.restore(codes).reshape(GROUP * BANDS, -1) * step
        return self.transform.synthesise(coefficients, key, dtype)
