"""Sharing one secret's cells among its tiles, so that busy and plain tiles come out alike."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stegkey_edge.image.arrays import Pixels
from stegkey_edge.image.edge.geometry import BLOCK, MOST_TILE_BYTES, Tile, ceil_div, cell_bytes

_STEPS = 2.0 ** np.arange(-2, 8.5, 0.5)
_BITS = 0.9 * np.log2(1 + ((np.arange(256)[:, None] + 0.3) / _STEPS) ** 2)
"""Roughly the bits that a difference between neighbours costs, at each step."""
# A part is shared by area, in case the sampled pixels missed a tile's only detail.
_BY_AREA = 0.2
_UNITS = 24
# Every eleventh row and seventh sample: that visits all channels and both phases of a pattern.
_DOWN, _ACROSS = 11, 7


def least_cells(tiles: Sequence[Tile], depth: int) -> list[int]:
    return [ceil_div(tile.least_bytes, cell_bytes(depth)) for tile in tiles]


def share(plane: Pixels, tiles: Sequence[Tile], cells: int, depth: int) -> list[int]:
    """Cells for each tile of an (H, W, C) plane, `cells` in all."""
    if len(tiles) == 1:
        return [cells]
    areas = [tile.blocks * BLOCK**2 for tile in tiles]
    costs = np.array([_differences(plane[tile.window]) for tile in tiles]) @ _BITS
    costs *= _DOWN * _ACROSS / plane.shape[2]
    cost = costs[:, np.abs(costs.sum(0) - cells * cell_bytes(depth) * 8).argmin()].tolist()
    by_cost, by_area = (1 - _BY_AREA) * cells / (sum(cost) + 1e-9), _BY_AREA * cells / sum(areas)

    # Every tile has its least, and a part of the rest in coarse units: runtimes plan each new
    # shape afresh and remember it. What rounding or the upper limit leaves passes to the next.
    shares, most = least_cells(tiles, depth), MOST_TILE_BYTES // cell_bytes(depth)
    parts = zip(cost, areas, shares, strict=True)
    wishes = [max(bits * by_cost + area * by_area - least, 1e-9) for bits, area, least in parts]
    spare, wished = cells - sum(shares), sum(wishes)
    unit = max(1, spare // (_UNITS * len(tiles)))
    for number in sorted(range(len(tiles)), key=lambda number: -wishes[number]):
        part = round(spare * wishes[number] / max(wished, wishes[number]) / unit) * unit
        part = min(part, spare, most - shares[number])
        shares[number] += part
        spare, wished = spare - part, wished - wishes[number]
    shares[shares.index(min(shares))] += spare
    return shares


def _differences(pixels: Pixels) -> NDArray[np.intp]:
    """A histogram of how far sampled values lie from their neighbours to the right and below."""
    _, width, channels = pixels.shape
    upper, lower = (
        rows.reshape(-1, width * channels) for rows in (pixels[:-1:_DOWN], pixels[1::_DOWN])
    )
    here = upper[:, :-channels:_ACROSS].astype(np.int16)
    differences = [here - upper[:, channels::_ACROSS], here - lower[:, :-channels:_ACROSS]]
    return np.bincount(np.abs(differences).reshape(-1), minlength=256)
