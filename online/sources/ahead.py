"""Run an iterator in a thread, so that producing the next item overlaps with using this one."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from queue import Empty, Full, Queue
from threading import Event, Thread
from typing import Any, TypeVar

Item = TypeVar("Item")

_END = object()


def read_ahead(
    items: Iterator[Item], depth: int = 2, patience: float = 0.2, grace: float = 5.0
) -> Generator[Item | None, None, None]:
    """Yield the items, and None after each `patience` seconds without one.

    At most `depth` items wait. An error is raised in its place among them. Closing this iterator gives the
    thread `grace` seconds to finish the item that it is working on.
    """
    waiting: Queue[Any] = Queue(depth)
    closed = Event()

    def offer(item: object) -> bool:
        while not closed.is_set():
            with suppress(Full):
                waiting.put(item, timeout=0.1)
                return True
        return False

    def produce() -> None:
        try:
            if all(offer(item) for item in items):
                offer(_END)
        except BaseException as error:
            offer(error)

    thread = Thread(target=produce, name="online-reader", daemon=True)
    thread.start()
    try:
        while True:
            try:
                item = waiting.get(timeout=patience)
            except Empty:
                item = None
            if item is _END:
                return
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        closed.set()
        thread.join(grace)
