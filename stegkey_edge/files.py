"""Reading and writing files so that a failure is a clear error and never a partial file."""

import errno
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from stegkey_edge.errors import InputError

StrPath = str | os.PathLike[str]


@contextmanager
def reading(path: StrPath) -> Iterator[BinaryIO]:
    """Open `path`; an OSError inside the block becomes an InputError that names it."""
    try:
        with Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror or error}.", "Check the name and its permissions."
        ) from error


def check_output(path: Path, *, force: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, an output that would replace an input or a file."""
    if not path.exists():
        return
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is one of the inputs.", "Name another output with -o.")
    if not force:
        raise _exists(path)


@contextmanager
def writing(path: StrPath, *, force: bool = False, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Yield a file that appears at `path`, whole and on disk, only if the block ends well."""
    path = Path(path)
    temporary = path.parent / f".{secrets.token_hex(8)}.tmp"
    try:
        with open(temporary, "x+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if force:
            temporary.replace(path)
        else:
            _publish_new(temporary, path)
    except FileExistsError:
        raise _exists(path) from None
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}.",
            "Check that the folder exists, is writable and has room.",
        ) from error
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()


def _publish_new(temporary: Path, path: Path) -> None:
    """Give `temporary` the name `path`, unless another process got there first."""
    try:
        os.link(temporary, path)
    except OSError as error:
        if error.errno == errno.EEXIST:
            raise
        # FAT and exFAT, the usual formats of memory cards, have no hard links.
        path.touch(exist_ok=False)
        temporary.replace(path)


def _exists(path: Path) -> InputError:
    return InputError(f"{path} already exists.", "Name another output, or pass --force.")
