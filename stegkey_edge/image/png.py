"""Our own PNG files. One filter and ISA-L's deflate make them far quicker than Pillow's."""

import struct
from typing import BinaryIO

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_FILTER_UP = 2
_STRIP_BYTES = 1 << 19
_LONGEST_CHUNK = 1 << 24
_NARROWEST_FOR_SPEED = 256


def write_png(file: BinaryIO, pixels: NDArray[np.uint8], profile: bytes | None = None) -> None:
    """Write (H, W) or (H, W, 2 to 4) uint8 pixels, and no metadata but the ICC `profile`."""

    def chunk(kind: bytes, data: bytes) -> None:
        checksum = isal_zlib.crc32(data, isal_zlib.crc32(kind))
        file.writelines([struct.pack(">I", len(data)), kind, data, struct.pack(">I", checksum)])

    height, width, channels = np.atleast_3d(pixels).shape
    file.write(_SIGNATURE)
    chunk(b"IHDR", _header(width, height, channels))
    if profile:
        chunk(b"iCCP", b"ICC Profile\0\0" + isal_zlib.compress(profile))

    deflate = isal_zlib.compressobj(1)
    step = max(1, _STRIP_BYTES // (width * channels))
    above = np.zeros(width * channels, np.uint8)
    for top in range(0, height, step):
        rows = pixels[top : top + step].reshape(-1, width * channels)
        filtered = np.empty((len(rows), 1 + width * channels), np.uint8)
        filtered[:, 0] = _FILTER_UP
        np.subtract(rows[0], above, out=filtered[0, 1:])
        np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
        above = rows[-1]
        if data := deflate.compress(filtered.data):
            chunk(b"IDAT", data)
    chunk(b"IDAT", deflate.flush())
    chunk(b"IEND", b"")


def read_own_png(file: BinaryIO, width: int, height: int) -> NDArray[np.uint8] | None:
    """The pixels of an RGB or RGBA PNG filtered as `write_png` does; else None, for Pillow to try.

    The size comes from a header that has been checked already.
    """
    file.seek(len(_SIGNATURE))
    chunks: dict[bytes, list[bytes]] = {b"IHDR": [], b"IDAT": []}
    while b"IEND" not in chunks and len(start := file.read(8)) == 8:
        size, kind = struct.unpack(">I4s", start)
        if size > _LONGEST_CHUNK:
            return None
        chunks.setdefault(kind, []).append(file.read(size + 4)[:size])
    channels = next((n for n in (3, 4) if chunks[b"IHDR"] == [_header(width, height, n)]), None)
    if channels is None or width < _NARROWEST_FOR_SPEED:
        return None

    deflated, size = b"".join(chunks.pop(b"IDAT")), height * (1 + width * channels)
    inflate = isal_zlib.decompressobj()
    try:
        if isal_zlib.decompressobj().decompress(deflated[:4096], 1) != bytes([_FILTER_UP]):
            return None
        data = inflate.decompress(deflated, size + 1)
    except isal_zlib.error:  # type: ignore[misc]
        return None
    if len(data) != size or not inflate.eof:
        return None
    filtered = np.frombuffer(data, np.uint8).reshape(height, -1)
    if (filtered[:, 0] != _FILTER_UP).any():
        return None
    pixels = np.zeros((1 + height, width * channels), np.uint8)
    for above, difference, row in zip(pixels, filtered[:, 1:], pixels[1:], strict=False):
        np.add(above, difference, out=row)
    return pixels[1:].reshape(height, width, channels)


def _header(width: int, height: int, channels: int) -> bytes:
    return struct.pack(">IIBB3x", width, height, 8, _COLOUR_TYPES[channels])
