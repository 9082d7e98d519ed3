"""Each cell's context, and the step that fills a tile's budget.

A context is one of 256 fitted patterns. For each band it says that the group is skipped, or
gives a centre: symbols near the centre have the shortest unary prefixes.
"""

import torch
from torch import Tensor, nn

from stegkey_edge.networks.image_edge.exact import lookup
from stegkey_edge.networks.image_edge.quantiser import BANDS, SYMBOLS, Quantiser, step_of

CONTEXTS = 256
CENTRES = 48
"""Centre 0 skips the group; centre c lies at symbol c / 2 - 1 / 4."""
LEAST_EXPONENT, MOST_EXPONENT = -2.0, 22.0
"""The range of log2(step ** 2)."""

_ERROR_PER_BIT = 0.11
_LEAST_BITS, _MOST_BENEFIT = 3.2, 500
_SYMBOL_OFFSET = 1.45
"""A group of energy 2 ** x squared steps most likely gets the symbol floor(x + this)."""


def prefix_lengths() -> Tensor:
    """(CENTRES, SYMBOLS): 1 for the symbol nearest the centre, 2 for the next, and so on."""
    centres = torch.arange(CENTRES) / 2 - 0.25
    lengths = (torch.arange(SYMBOLS) - centres[:, None]).abs().argsort(1).argsort(1) + 1.0
    lengths[0] = 0
    return lengths


def benefit(strength: Tensor, symbol: Tensor) -> Tensor:
    """What sending a group is worth, in bits, beyond the bits of its suffix."""
    return (strength / _ERROR_PER_BIT - 2 * symbol - _LEAST_BITS).clamp(0, _MOST_BENEFIT)


def first_exponent(level: Tensor, bits: Tensor) -> Tensor:
    """A first guess at log2(step ** 2), from every eleventh group's log2(energy)."""
    trials = torch.arange(LEAST_EXPONENT, MOST_EXPONENT + 1, 2, device=level.device)
    above = level[::11] - trials[:, None]
    cost = 11 * (2.28 * above.clamp(0, 16).sum(1) + 2.62 * (above.clamp(-1.5, 0.5) + 1.5).sum(1))
    between = (cost[:-1] - bits) / (cost[:-1] - cost[1:] + 1e-3)
    return LEAST_EXPONENT + 2 * between.clamp(0, 1).sum(0, keepdim=True)


class Contexts(nn.Module):
    centres: Tensor
    lengths: Tensor
    symbols: Tensor
    costs: Tensor
    curves: Tensor

    def __init__(self, quantiser: Quantiser) -> None:
        super().__init__()
        ladder = torch.linspace(0, CENTRES - 1, CONTEXTS).round()
        self.register_buffer("centres", ladder[:, None].repeat(1, BANDS))
        lengths = prefix_lengths()
        symbols = torch.cat([torch.zeros(CENTRES, 1), lengths.argsort(1).float()], 1)
        symbols[0] = 0
        costs = (lengths + quantiser.point_bits + quantiser.fine_bits) * (lengths > 0)
        for name, table in {"lengths": lengths, "symbols": symbols, "costs": costs}.items():
            self.register_buffer(name, table.reshape(-1), persistent=False)
        self.register_buffer("curves", _curves(lengths), persistent=False)

    def choose(self, strength: Tensor, level: Tensor, exponent: Tensor) -> Tensor:
        """The cheapest context for each cell, in bits plus the error of the groups it skips.

        A smooth curve stands in for the prefix lengths, which makes the search one matrix product.
        Constant factors and terms are moved into its weights, to spare passes over the groups.
        """
        rank = (level + (_SYMBOL_OFFSET + 1 - exponent)).floor().clamp(1, SYMBOLS)
        least = _LEAST_BITS / 2 - 1
        worth = strength * (step_of(-2 * exponent) / (2 * _ERROR_PER_BIT)) - rank
        features = torch.cat([rank, rank.sqrt(), worth.clamp(least, least + _MOST_BENEFIT / 2)])
        offset, linear, root = self.curves[self.centres.long()].unbind(2)
        sent = (self.centres > 0).float()
        weights, bias = torch.cat([linear, root, -2 * sent], 1), offset - linear + 2 * least * sent
        return torch.addmm(bias.sum(1), features.reshape(3 * BANDS, -1).T, weights.T).argmin(1)

    def centres_of(self, contexts: Tensor) -> Tensor:
        """The centre of every group, band by band."""
        return self.centres[contexts].T.reshape(-1)

    def corrected_exponent(
        self, exponent: Tensor, level: Tensor, centres: Tensor, bits: Tensor
    ) -> Tensor:
        """Two Newton steps towards `bits`, from what the groups cost under their contexts."""
        rows, slope = centres * SYMBOLS, None
        for _ in range(2):
            symbol = (level + (_SYMBOL_OFFSET - exponent)).clamp(0, SYMBOLS - 0.5)
            costs = lookup(self.costs, rows + symbol)  # The cast to an index rounds down.
            if slope is None:
                slope = 2.7 * (symbol.floor() * centres).clamp(max=1).sum() + 1
            change = ((costs.sum() - bits) / slope).clamp(-1.5, 4)
            exponent = (exponent + change).clamp(LEAST_EXPONENT, MOST_EXPONENT)
        return exponent

    def prefix_length(self, centres: Tensor, symbol: Tensor) -> Tensor:
        return lookup(self.lengths, centres * SYMBOLS + symbol)

    def symbol(self, centres: Tensor, prefix_length: Tensor) -> Tensor:
        return lookup(self.symbols, centres * (SYMBOLS + 1) + prefix_length.clamp(0, SYMBOLS))


def _curves(lengths: Tensor) -> Tensor:
    """(CENTRES, 3): a, b, c such that a + b * s + c * sqrt(s + 1) is near symbol s's length."""
    symbols = torch.arange(SYMBOLS, dtype=torch.float64)
    weight = 2.0 ** -(lengths.double()[..., None] / 2.5)
    terms = torch.stack([torch.ones_like(symbols), symbols, (symbols + 1).sqrt()], 1) * weight
    fits = torch.linalg.solve(terms.mT @ terms, terms.mT @ (lengths[..., None] * weight))
    # Rounded, so that every machine exports the same constants.
    return fits[..., 0].round(decimals=3).float()
