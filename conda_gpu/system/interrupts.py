"""Ctrl-C and polite kills. Each ends the command as a KeyboardInterrupt, and none is lost."""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FrameType

#: SIGBREAK is Windows' Ctrl-Break.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
_SIGNALS = [each for each in signal.Signals if each.name in _NAMES]
_RETRY_SECONDS = 0.01


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Treat a polite kill like Ctrl-C, so that work is undone."""
    fatal = [each for each in _SIGNALS if signal.getsignal(each) == signal.SIG_DFL]
    with _handling(fatal, signal.default_int_handler), _repeating_dropped_interrupts():
        yield


@contextlib.contextmanager
def postponed() -> Iterator[None]:
    """Hold an interrupt until the block ends, so that a child is never left half started."""
    if threading.current_thread() is not threading.main_thread():
        yield  # only the main thread is ever interrupted
        return
    arrived: list[int] = []
    handled = [each for each in _SIGNALS if callable(signal.getsignal(each))]
    try:
        with _handling(handled, lambda number, _frame: arrived.append(number)):
            yield
    finally:
        if arrived:
            signal.raise_signal(arrived[0])


def ignored() -> contextlib.AbstractContextManager[None]:
    """A second Ctrl-C must not stop the clean-up after the first."""
    return _handling(_SIGNALS, signal.SIG_IGN)


@contextlib.contextmanager
def _handling(
    signals: Iterable[signal.Signals],
    handler: Callable[[int, FrameType | None], object] | signal.Handlers,
) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for each in signals:
            stack.callback(signal.signal, each, signal.signal(each, handler))
        yield


@contextlib.contextmanager
def _repeating_dropped_interrupts() -> Iterator[None]:
    """Python drops an exception raised in a finalizer or a fork hook. An alarm raises it again."""
    if sys.platform == "win32":  # which has no alarms
        yield
        return
    previous = sys.unraisablehook

    def repeat(dropped: sys.UnraisableHookArgs) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)
        else:
            previous(dropped)

    with _handling([signal.SIGALRM], signal.default_int_handler):
        sys.unraisablehook = repeat
        try:
            yield
        finally:
            sys.unraisablehook = previous
            signal.setitimer(signal.ITIMER_REAL, 0)
