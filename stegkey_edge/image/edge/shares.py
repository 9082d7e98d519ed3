"""Sharing one secret's cells among its tiles, so that busy and plain tiles come out alike."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stegkey_edge.image.arrays import Pixels
from stegkey_edge.image.edge.geometry import BLOCK, MOST_TILE_BYTES, Tile, ceil_div, cell_bytes

_STEPS = 2.0 ** np.arange(-2, 8.5, 0.5)
_BITS = 1.8 * np.log2(1 + ((np.arange(256)[:, None] + 0.3) / _STEPS) ** 2)
"""Roughly the bits a pixel that a difference between neighbours costs, at each step."""
# A part is shared by area, in case the sampled pixels missed a tile's only detail.
_BY_AREA = 0.1
_UNITS = 24


def least_cells(tiles: Sequence[Tile], depth: int) -> list[int]:
    return [ceil_div(tile.least_bytes, cell_bytes(depth)) for tile in tiles]


def share(plane: Pixels, tiles: Sequence[Tile], cells: int, depth: int) -> list[int]:
    """Cells for each tile of an (H, W, C) plane, `cells` in all."""
    if len(tiles) == 1:
        return [cells]
    area = np.array([tile.blocks * BLOCK**2 for tile in tiles])
    costs = np.array([_bits_per_pixel(plane[tile.window]) for tile in tiles]) * area[:, None]
    cost = costs[:, np.abs(costs.sum(0) - cells * cell_bytes(depth) * 8).argmin()]
    weights = (1 - _BY_AREA) * cost / cost.sum() + _BY_AREA * area / area.sum()

    # Every tile has its least, and a part of the rest in coarse units: runtimes plan each new
    # shape afresh and remember it. What rounding or the upper limit leaves passes to the next.
    shares, most = least_cells(tiles, depth), MOST_TILE_BYTES // cell_bytes(depth)
    wishes = (weights * cells - shares).clip(1e-9).tolist()
    spare, wished = cells - sum(shares), sum(wishes)
    unit = max(1, spare // (_UNITS * len(tiles)))
    for number in sorted(range(len(tiles)), key=lambda number: -wishes[number]):
        part = round(spare * wishes[number] / max(wished, wishes[number]) / unit) * unit
        part = min(part, spare, most - shares[number])
        shares[number] += part
        spare, wished = spare - part, wished - wishes[number]
    shares[shares.index(min(shares))] += spare
    return shares


def _bits_per_pixel(pixels: Pixels) -> NDArray[np.float64]:
    grey = pixels[..., pixels.shape[2] // 2]
    here, right, below = grey[:-1:11, :-1:5], grey[:-1:11, 1::5], grey[1::11, :-1:5]
    signed = here.astype(np.int16)
    counts = np.bincount(np.abs([signed - right, signed - below]).reshape(-1), minlength=256)
    counts[0] += 1
    return counts @ _BITS / counts.sum()
