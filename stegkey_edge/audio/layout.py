"""Where everything lies in a stego of format version 1. `docs/audio-format.md` is its twin."""

VERSION = 1
RATE = 16_000
"""Of every stego, in Hz."""

BLOCK = 256
"""The samples of one channel of the secret that share a quantiser step."""
STEGO_BLOCK = 2 * BLOCK
"""The stego samples that carry one block: its high symbols, then its low ones."""
MODULUS = 64
"""A stego sample, modulo this, is a padded symbol."""
LARGEST_CODE = MODULUS**2 // 2 - 1

RECORD_BLOCKS = 3
RECORD_SAMPLES = RECORD_BLOCKS * STEGO_BLOCK
RECORD_BYTES = RECORD_SAMPLES * 6 // 8
CHUNK_BLOCKS = 253
"""The blocks of the secret between two records."""
SEGMENT_BLOCKS = RECORD_BLOCKS + CHUNK_BLOCKS
"""A record and the chunk after it, which is the most that one run of a graph handles."""


def block_count(frames: int, channels: int) -> int:
    return -(-frames // BLOCK) * channels


def stego_length(frames: int, channels: int) -> int:
    """The samples in the stego of a secret of this size, whatever it holds."""
    blocks = block_count(frames, channels)
    records = 1 + -(-blocks // CHUNK_BLOCKS)
    return blocks * STEGO_BLOCK + records * RECORD_SAMPLES
