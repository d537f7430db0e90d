"""Progress on standard error: bars on a terminal, and a line now and then in a log file."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress
from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
log = logging.getLogger("mer_lightning")

_SECONDS_BETWEEN_LINES = 30
_bars = progress.Progress(
    progress.TextColumn("{task.description}", markup=False),
    progress.BarColumn(),
    progress.MofNCompleteColumn(),
    progress.TimeRemainingColumn(),
    progress.TextColumn("left"),
    console=console,
    transient=True,
    redirect_stdout=False,
    refresh_per_second=4,
    speed_estimate_period=24 * 3600,
)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.print(self.format(record))


def show_messages(level: int = logging.INFO) -> None:
    log.handlers, log.propagate = [_Handler()], False
    log.setLevel(level)


@contextmanager
def bar(description: str, total: int, done: int = 0) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each step."""
    drawn = console.is_terminal and log.isEnabledFor(logging.INFO)
    task = _bars.add_task(description, total=total, completed=done)
    started = reported = time.monotonic()
    steps = 0

    def advance() -> None:
        nonlocal steps, reported
        steps += 1
        now = time.monotonic()
        if drawn:
            _bars.advance(task)
        elif now - reported > _SECONDS_BETWEEN_LINES:
            reported = now
            left = timedelta(seconds=round((now - started) / steps * (total - done - steps)))
            log.info("%s: %d/%d, %s left", description, done + steps, total, left)

    if drawn:
        _bars.start()
    try:
        yield advance
    finally:
        _bars.remove_task(task)
        if drawn and not _bars.tasks:
            _bars.stop()
