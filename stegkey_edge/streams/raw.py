"""Raw RGB frames in files and pipes."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from stegkey_edge.errors import InputError
from stegkey_edge.files import StrPath, input_name, streaming

_PIPE_BYTES = 1 << 20


class ShortFrameError(InputError):
    """The input ended inside a frame."""


def read_frames(path: StrPath, size: tuple[int, int]) -> Iterator[NDArray[np.uint8]]:
    """Each (height, width, 3) frame of `path`, as soon as it is whole."""
    with streaming(path) as file:
        widen_pipe(file.fileno())
        while True:
            frame = np.empty((*size, 3), np.uint8)
            count = file.readinto(frame.data)  # type: ignore[attr-defined]
            if count == 0:
                return
            if count < frame.nbytes:
                raise ShortFrameError(
                    f"The last frame of {input_name(path)} is short, and was left out:"
                    f" {count} of {frame.nbytes} bytes.",
                    f"Check that its frames are {size[1]}x{size[0]} and rgb24.",
                )
            yield frame


def widen_pipe(descriptor: int) -> None:
    """Let a pipe hold more than 64 KiB, so that a frame crosses in few steps."""
    with suppress(ImportError, AttributeError, OSError):  # Only Linux can, and only for pipes.
        import fcntl

        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
