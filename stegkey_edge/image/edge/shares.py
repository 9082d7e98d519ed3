"""Sharing one secret's cells among its tiles, so that busy and plain tiles come out alike."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stegkey_edge.image.arrays import Pixels
from stegkey_edge.image.edge.geometry import BLOCK, MOST_TILE_BYTES, Tile, ceil_div, cell_bytes

_STEPS = 2.0 ** np.arange(-2, 8.5, 0.5)
_BITS = 1.5 * np.log2(1 + ((np.arange(256)[:, None] + 0.3) / _STEPS) ** 2)
"""Roughly the bits a pixel that a difference between neighbours costs, at each step."""
# A part is shared by area, in case the sampled pixels missed a tile's only detail.
_BY_AREA = 0.15


def least_cells(tiles: Sequence[Tile], depth: int) -> NDArray[np.int64]:
    return np.array([ceil_div(tile.least_bytes, cell_bytes(depth)) for tile in tiles])


def share(plane: Pixels, tiles: Sequence[Tile], cells: int, depth: int) -> list[int]:
    """Cells for each tile of an (H, W, C) plane, `cells` in all."""
    if len(tiles) == 1:
        return [cells]
    area = np.array([tile.blocks * BLOCK**2 for tile in tiles])
    costs = np.array([_bits_per_pixel(plane[tile.window]) for tile in tiles]) * area[:, None]
    cost = costs[:, np.abs(costs.sum(0) - cells * cell_bytes(depth) * 8).argmin()]
    weight = (1 - _BY_AREA) * cost / cost.sum() + _BY_AREA * area / area.sum()

    # The largest multiple of the weights that stays within the total, once held to the limits.
    least, most = least_cells(tiles, depth), MOST_TILE_BYTES // cell_bytes(depth)
    low, high = 0.0, most / weight.min()
    while high - low > 0.5:
        middle = (low + high) / 2
        within = np.minimum(np.maximum(np.floor(weight * middle), least), most).sum() <= cells
        low, high = (middle, high) if within else (low, middle)
    shares = np.floor(weight * low).clip(least, most).astype(np.int64)
    shares[np.flatnonzero(shares < most)[: cells - shares.sum()]] += 1
    return shares.tolist()


def _bits_per_pixel(pixels: Pixels) -> NDArray[np.float64]:
    grey = pixels[..., pixels.shape[2] // 2]
    here, right, below = grey[:-1:11, :-1:5], grey[:-1:11, 1::5], grey[1::11, :-1:5]
    signed = here.astype(np.int16)
    counts = np.bincount(np.abs([signed - right, signed - below]).reshape(-1), minlength=256)
    counts[0] += 1
    return counts @ _BITS / counts.sum()
