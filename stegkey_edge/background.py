"""Working ahead on threads that, by default, do not keep the program alive.

An executor's threads are joined at exit, so one that waits on a silent pipe would outlast Ctrl-C.
"""

import queue
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

_Item = TypeVar("_Item")


def in_background(work: Callable[[], _Item], *, daemon: bool = True) -> "Future[_Item]":
    """Start `work` now; its result or its error comes from the future."""
    future: Future[_Item] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=daemon).start()
    return future


def ahead(items: Iterable[_Item], depth: int) -> Generator[_Item, None, None]:
    """`items`, of which another thread keeps up to `depth` ready. Its error comes in turn."""
    ready: queue.Queue[Any] = queue.Queue(depth)
    abandoned = threading.Event()
    end = object()

    def fill() -> None:
        try:
            for item in items:
                ready.put(item)
                if abandoned.is_set():
                    return
        finally:
            if not abandoned.is_set():
                ready.put(end)

    def drain() -> Generator[_Item, None, None]:
        try:
            while (item := ready.get()) is not end:
                yield item
            filling.result()
        finally:
            abandoned.set()
            while not ready.empty():  # Frees the thread if it waits for room.
                ready.get()

    filling = in_background(fill)
    return drain()
