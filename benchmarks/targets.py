"""Measure every speed and memory target, and print the table in docs/performance.md.

    python benchmarks/targets.py YARDSTICK.py --photos data/images/val

The yardstick is a script that prints the image paper's times as {"hide_3_ms", "reveal_ms"}.
Large pictures are mosaics of the photos at their own resolution.
"""

import argparse
import compileall
import io
import itertools
import json
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stegkey_edge import AudioHider, AudioRevealer, Hider, Key, Revealer
from stegkey_edge.audio.files import read_mono
from stegkey_edge.cli.console import say, show_table
from stegkey_edge.evaluation.timing import time_api, time_call
from stegkey_edge.image.files import find_images, read_rgb, save_image, write_image
from stegkey_edge.models import BUNDLED
from stegkey_edge.runtimes.runner import Runner
from stegkey_edge.runtimes.session import Session

PROGRAM = str(Path(sys.executable).with_name("stegkey-edge"))
IMPORTS = "import onnxruntime, numpy, PIL.Image, typer, cryptography"
PEAK_OF_COMMAND = (
    "import sys; from stegkey_edge.cli.main import run; assert run(sys.argv[1:]) == 0;"
    "from stegkey_edge.evaluation.timing import peak_memory_mb; print(peak_memory_mb())"
)
SMALL, HD, FULL_HD, LARGE = (256, 256), (720, 1280), (1080, 1920), (3000, 4000)
STREAM_FRAMES = 300

Row = tuple[str, str, str, str, str]


def row(case: str, measured: str, figure: float, unit: str, limit: float, most: bool) -> Row:
    met = figure <= limit if most else figure >= limit
    target = f"{'at most' if most else 'at least'} {limit:.3g}"
    return (
        case,
        measured,
        f"{format(figure, '#.3g').rstrip('.')} {unit}",
        target,
        "yes" if met else "NO",
    )


at_most, at_least = partial(row, most=True), partial(row, most=False)


def ms(call: Callable[[], object], seconds: float = 0.5) -> float:
    return time_call("", "", call, seconds).p50_ms


def in_turn(*calls: Callable[[], object], runs: int) -> list[float]:
    """The median ms of each. Taking turns gives them the same share of any disturbance."""
    rounds = [[timeit.timeit(call, "gc.enable()", number=1) for call in calls] for _ in range(runs)]
    return (np.median(rounds, axis=0) * 1e3).tolist()


class Replay:
    """A session that answers at once with an earlier result, as an infinitely fast GPU would."""

    def __init__(self, session: Session) -> None:
        self.session, self.runtime = session, session.runtime
        self.known: dict[tuple, dict[str, NDArray]] = {}

    def run(self, feed: Mapping[str, NDArray]) -> dict[str, NDArray]:
        shapes = tuple(array.shape for array in feed.values())
        if shapes not in self.known:
            self.known[shapes] = self.session.run(feed)
        return {name: array.copy() for name, array in self.known[shapes].items()}


class Targets:
    def __init__(self, yardstick: Path, photos: Path, folder: Path) -> None:
        times = json.loads(subprocess.check_output([sys.executable, yardstick]))
        self.paper_hide, self.paper_reveal = times["hide_3_ms"], times["reveal_ms"]
        self.paths, self.folder = find_images(photos)[:48], folder
        self.tiles = itertools.cycle([read_rgb(path) for path in self.paths])
        self.hider, self.revealer = Hider(runtime="cpu"), Revealer(runtime="cpu")
        self.keys = [Key.generate() for _ in range(3)]
        for number, key in enumerate(self.keys):
            key.save(folder / f"{number}.npy")

    def mosaic(self, size: tuple[int, int]) -> NDArray[np.uint8]:
        canvas, step = Image.new("RGB", size[::-1]), 340
        for corner in itertools.product(range(0, size[1], step), range(0, size[0], step)):
            canvas.paste(Image.fromarray(next(self.tiles)), corner)
        return np.asarray(canvas)

    def calls(self, cover: NDArray, *secrets: NDArray) -> tuple[Callable, Callable]:
        hide = partial(self.hider.hide, cover, secrets, self.keys[: len(secrets)])
        return hide, partial(self.revealer.reveal, hide().container, self.keys[0])

    def run(self, *command: str, **streams: object) -> bytes:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL} | streams
        return subprocess.run(command, cwd=self.folder, check=True, **streams).stdout

    def api(self) -> Iterator[Row]:
        photos = [read_rgb(path, SMALL) for path in self.paths[:16]]
        groups = [self.calls(*photos[n : n + 4]) for n in range(0, len(photos) - 3, 4)]
        hide, reveal = (statistics.mean(ms(g[job], 0.25) for g in groups) for job in (0, 1))
        unit = "times the yardstick's speed"
        yield at_least("Reveal, 256x256", f"{reveal:.2f} ms", self.paper_reveal / reveal, unit, 70)
        yield at_least("Hide three, 256x256", f"{hide:.2f} ms", self.paper_hide / hide, unit, 12)
        for size in (FULL_HD, LARGE):
            pictures = [self.mosaic(size) for _ in range(4)]
            jobs = zip(("Hide three", "Reveal"), self.calls(*pictures), (hide, reveal), strict=True)
            for job, call, small in jobs:
                took, case = ms(call), f"{job}, {size[1]}x{size[0]}"
                ratio = took / small * np.prod(SMALL) / np.prod(size)
                yield at_most(case, f"{took:.0f} ms", ratio, "of 256x256's time per pixel", 1.3)
        inset = ms(self.calls(pictures[0], photos[0])[1])
        case, unit = "Reveal 256x256 from 4000x3000", "of a full-size secret's time"
        yield at_most(case, f"{inset:.1f} ms", inset / took, unit, 0.25)

    def host(self) -> Iterator[Row]:
        calls = self.calls(self.mosaic(HD), self.mosaic(HD))
        runners: list[Runner] = [self.hider, self.revealer]
        for job, runner, call in zip(("hide", "reveal"), runners, calls, strict=True):
            between = time_api(job, runner, call, 0.5)[-1].p50_ms
            replay = Replay(runner.session())
            runner.session = lambda *_, replay=replay, **__: replay
            alone = ms(call)
            del runner.session
            measured = f"{alone:.1f} ms with instant graphs, {between:.1f} ms between real ones"
            share, unit = max(alone, between) / self.paper_reveal, "of a yardstick reveal"
            yield at_most(f"Host's share of {job}, 1280x720", measured, share, unit, 1 / 30)

    def start_up(self) -> Iterator[Row]:
        hide, _ = self.calls(*(read_rgb(path, SMALL) for path in self.paths[:4]))
        save_image(self.folder / "small.png", hide().container)
        reveal = [PROGRAM, "reveal", "small.png", "--key", "0.npy", "--force"]
        imports = partial(self.run, sys.executable, "-c", IMPORTS)
        ours, bare = in_turn(partial(self.run, *reveal), imports, runs=11)
        measured, unit = f"{ours:.0f} ms; imports {bare:.0f} ms", "times the bare imports"
        yield at_most("`reveal`, 256x256, whole process", measured, ours / bare, unit, 1.5)

    def commands(self) -> Iterator[Row]:
        def decode(*names: str) -> list[NDArray]:
            return [np.asarray(Image.open(self.folder / name)) for name in names]

        def hide() -> None:
            cover, *secrets = decode(*names)
            with Hider() as hider:
                hidden = hider.hide(cover, secrets, self.keys, verify=True)
            write_image(io.BytesIO(), hidden.container, "PNG")

        def reveal() -> None:
            with Revealer() as revealer:
                secret = revealer.reveal(*decode("container.png"), self.keys[0])
            write_image(io.BytesIO(), secret, "PNG")

        names = [f"{number}.jpg" for number in range(4)]
        for name in names:
            Image.fromarray(self.mosaic(LARGE)).save(self.folder / name, quality=92)
        hiding = ["hide", *names, "--key=0.npy", "--key=1.npy", "--key=2.npy", "--force"]
        peak = float(self.run(sys.executable, "-c", PEAK_OF_COMMAND, *hiding))
        yield at_most(
            "Peak memory of `hide`, three of 4000x3000", f"{peak:.0f} MB", peak / 1e3, "GB", 1
        )
        for line, parts in [(hiding, hide), (["reveal", "--key=0.npy", "--force"], reveal)]:
            whole, floor = in_turn(partial(self.run, PROGRAM, *line), parts, runs=3)
            measured = f"{whole:.0f} ms; decoding, API and encoding {floor:.0f} ms"
            case = f"`{line[0]}`, 4000x3000, whole process"
            yield at_most(case, measured, whole / floor, "times its parts", 1.2)

    def streams(self) -> Iterator[Row]:
        for name in ("covers.rgb", "secrets.rgb"):
            scene = self.mosaic((480, 640 + STREAM_FRAMES))
            with (self.folder / name).open("wb") as file:
                file.writelines(scene[:, n : n + 640].tobytes() for n in range(STREAM_FRAMES))
        steps = [
            (["hide-stream", "secrets.rgb"], "covers.rgb", "containers.rgb"),
            (["reveal-stream"], "containers.rgb", "revealed.rgb"),
        ]
        for line, source, sink in steps:
            with (self.folder / source).open("rb") as i, (self.folder / sink).open("wb") as o:
                start = time.perf_counter()
                self.run(PROGRAM, *line, "--size=640x480", "--key=0.npy", stdin=i, stdout=o)
                rate = STREAM_FRAMES / (time.perf_counter() - start)
            case, frames = f"`{line[0]}`, 640x480", rate * self.paper_reveal / 1e3
            yield at_least(
                case, f"{rate:.0f} frames a second", frames, "frames per yardstick reveal", 12
            )

    def audio(self) -> Iterator[Row]:
        speech = np.resize(read_mono(next((BUNDLED / "samples").glob("*.wav"))), 60 * 16_000)
        with AudioHider(runtime="cpu") as hider, AudioRevealer(runtime="cpu") as revealer:
            hide = partial(hider.hide, speech, 16_000, self.keys[0])
            reveal = partial(revealer.reveal, hide().stego, self.keys[0])
            for job, took in [("Hide", ms(hide)), ("Reveal", ms(reveal))]:
                share, unit = took / self.paper_reveal, "of a yardstick reveal"
                yield at_most(f"{job} 60 s of audio", f"{took:.1f} ms", share, unit, 0.25)


def main() -> None:
    groups = ["api", "host", "start_up", "commands", "streams", "audio"]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("yardstick", type=Path)
    parser.add_argument("--photos", type=Path, default=BUNDLED / "samples")
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    arguments = parser.parse_args()
    compileall.compile_dir(BUNDLED.parent, quiet=1)  # As pip does when it installs.
    rows: list[Row] = []
    with TemporaryDirectory() as folder:
        targets = Targets(arguments.yardstick, arguments.photos, Path(folder))
        for group in arguments.only:
            for found in getattr(targets, group)():
                say(f"{found[0]}: {found[1]} = {found[2]}")
                rows.append(found)
    hide, reveal = targets.paper_hide, targets.paper_reveal
    title = f"The yardstick took {hide:.0f} ms to hide three secrets and {reveal:.0f} ms to reveal."
    show_table(title, ["Case", "Measured", "That is", "Target", "Met"], rows)


if __name__ == "__main__":
    main()
