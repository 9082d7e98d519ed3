"""Sound files, read and written a piece at a time through libsndfile."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile
from numpy.typing import NDArray

from stegkey_edge import files
from stegkey_edge.audio.layout import RATE
from stegkey_edge.audio.records import DAMAGE_CURE
from stegkey_edge.audio.sound import (
    FLOAT_BITS,
    MAX_RATE,
    MAX_SAMPLES,
    Samples,
    Sound,
    Source,
    as_float,
    as_integers,
    check_shape,
    piece_frames,
)
from stegkey_edge.errors import InputError, RevealError
from stegkey_edge.files import StrPath

_SUFFIXES = {".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff"}
_FORMATS = {".wav": "WAV", ".flac": "FLAC"}
_SUBTYPES = {16: "PCM_16", 24: "PCM_24", FLOAT_BITS: "FLOAT"}
_LOSSY = re.compile("MPEG|VORBIS|OPUS|LAW|ADPCM|GSM|G72|_[SU]8")
_FITS_16_BITS = re.compile("LAW|ADPCM|GSM|G72|_[SU]?8|_1[26]")
_FITS_24_BITS = re.compile("_2[04]")
_UNKNOWN_FRAMES = 1 << 62
_SHORT_CHUNK = re.compile(r"(?:data|SSND|riff|Data Size) *: (\d+) \(should be (\d+)")
_SHORT_OGG = re.compile("Ogg ?: Junk after")
_UNKNOWN_BYTES = 0x7F000000  # A program that writes to a pipe states zero, or at least this size.
_MP3_PADDING_BYTES = 1500  # More than the longest frame, which gapless decoding may leave unread.
_MP3_SLACK_FRAMES = 3 * 1152  # Encoders differ in whether they count their own padding.


class _Forward(soundfile.SoundFile):
    """Keeps soundfile from seeking after each read, which puts clicks into decoded MP3."""

    def seekable(self) -> bool:
        return False


@contextmanager
def open_sound(path: StrPath) -> Iterator[Source]:
    """The sound in any file that libsndfile reads. Its samples are decoded only when asked for."""
    with files.reading(path) as file:
        yield sound_in(file, files.input_name(path))


@contextmanager
def open_stego(path: StrPath, *, exact: bool = True) -> Iterator[Source]:
    """As `open_sound`, but damage is a RevealError; with `exact`, so is a lossy format or rate."""
    name = files.input_name(path)
    with files.reading(path) as file:
        if _peek(file, 4, 4) == b"ftyp":
            raise RevealError(
                f"{name} is M4A or MP4, and lossy saving destroys what a stego holds.", DAMAGE_CURE
            )
        try:
            with _decoder(file, name) as sound:
                lossy, rate, kind = (
                    _LOSSY.search(sound.subtype),
                    sound.samplerate,
                    sound.subtype_info,
                )
        except InputError as error:
            if _peek(file, 0, 4) == b"fLaC" or _peek(file, 8, 4) == b"WAVE":
                raise RevealError(str(_Damaged(name)), DAMAGE_CURE) from error
            raise
        if exact and lossy:
            raise RevealError(
                f"{name} is {kind}, and lossy saving destroys what a stego holds.", DAMAGE_CURE
            )
        if exact and rate != RATE:
            raise RevealError(
                f"{name} is at {rate} Hz. A stego is at {RATE} Hz, and resampling destroys it.",
                DAMAGE_CURE,
            )
        try:
            yield sound_in(file, name)
        except _Damaged as error:
            raise RevealError(str(error), DAMAGE_CURE) from error


def sound_in(file: BinaryIO, name: str) -> Source:
    """The sound in an open file, which must stay open while the result is used."""
    with _decoder(file, name) as sound:
        rate, channels, frames = sound.samplerate, sound.channels, sound.frames
        if _is_cut_short(sound.extra_info):
            raise _Damaged(name)
        if rate > MAX_RATE:
            raise InputError(
                f"{name} is at {rate:,} Hz; the limit is {MAX_RATE:,}.", "Resample it."
            )
        subtype = sound.subtype
        # An MP3's length may be an estimate, and a FLAC written to a pipe states none.
        if frames >= _UNKNOWN_FRAMES or ("MPEG" in subtype and frames * channels <= MAX_SAMPLES):
            stated = frames
            frames = sum(map(len, _decode(sound, name, min(frames, 3 * MAX_SAMPLES // channels))))
            if "MPEG" in subtype and _more_mp3_follows(file):
                raise InputError(
                    f"{name} holds more sound than its header says, and the rest would be lost.",
                    "Convert it to WAV first, with ffmpeg or a sound editor.",
                )
            if (
                "MPEG" in subtype
                and frames < stated - _MP3_SLACK_FRAMES
                and _mp3_states_length(file)
            ):
                raise _Damaged(name)
    check_shape(frames, channels, name)
    bits = (
        16 if _FITS_16_BITS.search(subtype) else 24 if _FITS_24_BITS.search(subtype) else FLOAT_BITS
    )

    def pieces() -> Iterator[Samples]:
        left = frames
        with _decoder(file, name) as sound:
            for piece in _decode(sound, name, frames):
                left -= len(piece)
                yield as_float(piece, name)
        if left:
            raise _Damaged(name)

    return Source(rate, channels, frames, bits, pieces)


def read_sound(path: StrPath) -> Sound:
    with open_sound(path) as source:
        return source.whole()


def read_mono(path: StrPath) -> Samples:
    """(frames,) float32 at 16 kHz, whatever the file's rate and channels."""
    with open_sound(path) as source:
        return source.converted(RATE, mono=True).whole().samples


def find_sounds(folder: Path) -> list[Path]:
    """The visible sound files in `folder` and below it, in order of name."""
    return sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in _SUFFIXES)


def output_format(path: Path) -> str:
    """WAV or FLAC, by the name; WAV for stdout or a pipe."""
    if files.is_stream(path) and path.suffix.lower() not in _FORMATS:
        return "WAV"
    if path.suffix.lower() not in _FORMATS:
        raise InputError(
            f"{path} is neither .wav nor .flac. Only those are written, because a lossy format "
            "would destroy a stego.",
            "Name the output .wav or .flac.",
        )
    return _FORMATS[path.suffix.lower()]


def write_sound(file: BinaryIO, samples: NDArray, rate: int) -> None:
    """Write an array as WAV: int16 as it is, and floats as floats."""
    write_source(file, Source.from_array(samples, rate, "The sound"), "WAV")


def write_stego(file: BinaryIO, pieces: Iterable[NDArray[np.int16]], format: str) -> None:
    _write(file, pieces, samplerate=RATE, channels=1, subtype="PCM_16", format=format)


def write_source(file: BinaryIO, source: Source, format: str) -> None:
    """Write at the source's own depth. FLAC has no floats, so those become 24 bits."""
    bits = min(source.bits, 24) if format == "FLAC" else source.bits

    def stored(piece: Samples) -> NDArray:
        if bits == FLOAT_BITS:
            return piece
        if source.bits == FLOAT_BITS and np.abs(piece).max(initial=0) > 1 + 1e-6:
            raise InputError("The sound passes full scale, which FLAC would clip.", "Write a .wav.")
        whole = as_integers(piece, bits)
        return whole.astype(np.int16) if bits == 16 else whole.astype(np.int32) << 8

    pieces = map(stored, source.pieces())
    layout = {"samplerate": source.rate, "channels": source.channels}
    _write(file, pieces, subtype=_SUBTYPES[bits], format=format, **layout)


class _Damaged(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} is cut short or damaged.",
            "Copy it again, or open it in a sound editor and save what is left.",
        )


def _is_cut_short(log: str) -> bool:
    """libsndfile reads what there is of such a file, and only its log tells."""
    sizes = _SHORT_CHUNK.search(log)
    return int(sizes[2]) < int(sizes[1]) < _UNKNOWN_BYTES if sizes else bool(_SHORT_OGG.search(log))


def _more_mp3_follows(file: BinaryIO) -> bool:
    """libsndfile stops at its estimate of the length, which a varying bit rate makes too low."""
    rest = os.read(file.fileno(), _MP3_PADDING_BYTES)
    return len(rest) == _MP3_PADDING_BYTES and rest.startswith((b"\xff", b"ID3"))


def _mp3_states_length(file: BinaryIO) -> bool:
    """Whether the first frame, after any ID3 tag, is a Xing header. Other lengths are guesses."""
    tag = _peek(file, 0, 10)
    size = sum(byte << 7 * place for place, byte in enumerate(reversed(tag[6:])))
    return bool(re.search(b"Xing|Info", _peek(file, 10 + size if tag[:3] == b"ID3" else 0, 64)))


def _peek(file: BinaryIO, offset: int, count: int) -> bytes:
    os.lseek(file.fileno(), offset, os.SEEK_SET)
    return os.read(file.fileno(), count)


def _descriptor(file: BinaryIO) -> int:
    """A descriptor for libsndfile to own: through a file object, errors and Ctrl-C get lost."""
    os.lseek(file.fileno(), 0, os.SEEK_SET)
    return os.dup(file.fileno())


def _decoder(file: BinaryIO, name: str) -> soundfile.SoundFile:
    try:
        return _Forward(_descriptor(file))
    except soundfile.LibsndfileError as error:
        if _peek(file, 0, 4).startswith((b"\x89PNG", b"\xff\xd8\xff")):
            raise InputError(f"{name} is an image, not sound.", "Use hide or reveal.") from error
        empty = os.fstat(file.fileno()).st_size == 0
        raise InputError(
            f"{name} is empty." if empty else f"{name} is not a sound file: {error.error_string}",
            "Give WAV, FLAC, OGG, MP3 or AIFF. Convert others, such as M4A, with ffmpeg.",
        ) from error


def _decode(sound: soundfile.SoundFile, name: str, frames: int) -> Iterator[NDArray]:
    """At most `frames`, as (n, channels) pieces."""
    dtype = "int16" if sound.subtype == "PCM_16" else "float32"
    try:
        while len(piece := sound.read(min(frames, piece_frames(sound.channels)), dtype, True)):
            frames -= len(piece)
            yield piece
    except soundfile.LibsndfileError as error:
        raise _Damaged(name) from error


def _write(file: BinaryIO, pieces: Iterable[NDArray], **layout: Any) -> None:
    cause = f"Cannot write this sound as {layout['format']}"
    cure = "Check that the disk has room. FLAC holds at most 8 channels; WAV holds any number."
    try:
        with _Forward(_descriptor(file), "w", **layout) as sound:
            for piece in pieces:
                sound.write(piece)
            frames = sound.frames
        # libsndfile loses any error from the last bytes of a FLAC, so look that they arrived.
        with _Forward(_descriptor(file)) as written:
            written.seek(frames - 1)
            whole = len(written.read(1)) == 1
    except soundfile.LibsndfileError as error:
        raise InputError(f"{cause}: {error.error_string}", cure) from error
    if not whole:
        raise InputError(f"{cause}: the file is cut short.", cure)
