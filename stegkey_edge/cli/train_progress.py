"""What `stegkey-edge train` says while it runs. Plain lines, since runs are mostly logged."""

from datetime import timedelta

from stegkey_edge.cli.console import say
from stegkey_edge.files import StrPath
from stegkey_edge.training.checkpoint import Position
from stegkey_edge.training.data import Corpus
from stegkey_edge.training.loop import Observer
from stegkey_edge.training.task import Figures, Task

_LINE_EVERY_SECONDS = 10.0


class Reporter(Observer):
    def __init__(self) -> None:
        self._first: tuple[float, float] | None = None
        self._due = 0.0

    def opened(self, source: StrPath, corpus: Corpus) -> None:
        say(f"{source}: {len(corpus)} files, {len(corpus.skipped)} skipped as unreadable.")
        for reason in corpus.skipped:
            say(f"  {reason}")

    def began(self, task: Task, position: Position) -> None:
        weights = sum(parameter.numel() for parameter in task.network.parameters())
        workers, precision = task.workers, str(task.workers.dtype).removeprefix("torch.")
        say(
            f"Training {task.recipe.family} ({weights:,} weights) from step {position.step}, on "
            f"{workers.count} x {workers.device.type} in {precision}."
        )

    def stepped(self, position: Position, progress: float, losses: Figures) -> None:
        if self._first is None:
            # The first step pays for warming up, so the estimate starts after it.
            self._first = (position.seconds, progress)
            self._due = position.seconds + 1
        elif position.seconds >= self._due and progress > self._first[1]:
            pace = (position.seconds - self._first[0]) / (progress - self._first[1])
            left = timedelta(seconds=round(pace * (1 - progress)))
            say(f"Step {position.step} ({progress:.0%}, ETA {left}): {_listed(losses)}")
            self._due = position.seconds + _LINE_EVERY_SECONDS

    def validated(self, position: Position, figures: Figures, *, best: bool) -> None:
        say(f"Validation at step {position.step}: {_listed(figures)}{' (best)' if best else ''}")


def _listed(figures: Figures) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
