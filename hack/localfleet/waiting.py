"""Waiting on conditions."""

import inspect
import time
from typing import Callable, Optional, TypeVar

T = TypeVar("T")


def eventually(check: Callable[[], Optional[T]], what: str = "", timeout: float = 30) -> T:
    """Poll until `check` returns a true value, and return that.

    A failed assertion or a missing key or index counts as "not yet", and the last one explains a timeout.
    A function that only asserts must end with `return True`.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.01
    while True:
        cause = None
        try:
            if result := check():
                return result
            last = repr(result)
        except (AssertionError, LookupError) as error:
            cause, last = error, f"{type(error).__name__}: {error}"
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what or _source(check)}; last saw {last}") from cause
        time.sleep(pause)
        pause = min(pause * 1.3, 0.1)


def consistently(check: Callable[[], object], what: str = "", seconds: float = 1) -> None:
    """Assert that `check` stays true. For things that must not happen, where no later event can prove it."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while True:
        assert check(), f"no longer true: {what or _source(check)}"
        if time.monotonic() > deadline:
            return
        time.sleep(0.05)


def _source(check: Callable[[], object]) -> str:
    try:
        return inspect.getsource(check).strip()
    except (OSError, TypeError):
        return repr(check)
