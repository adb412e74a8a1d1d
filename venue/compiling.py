"""Tells the user that the engine is compiling: once, and then how far it has come."""

import sys
import time
from collections.abc import Callable, Hashable, Iterable

_QUIET_S = 10.0


class CompileProgress:
    def __init__(self) -> None:
        self.show: Callable[[int, int], object] = self._print  # gets the parts done and their total
        self.seconds = 0.0  # that compiling and loading have taken
        self._planned: set[Hashable] = set()
        self._done, self._printed_at = 0, 0.0

    def plan(self, parts: Iterable[Hashable]) -> None:
        is_first = not self._planned
        self._planned.update(parts)
        if is_first and self._planned:
            print(
                "tapewise is compiling its engine, in about a minute. Later runs skip this.", file=sys.stderr
            )
            self._printed_at = time.monotonic()
        if self._done < len(self._planned):
            self.show(self._done, len(self._planned))

    def finish_one(self) -> None:
        self._done += 1
        self.show(self._done, len(self._planned))

    def _print(self, done: int, total: int) -> None:
        if done < total and time.monotonic() - self._printed_at > _QUIET_S:
            self._printed_at = time.monotonic()
            print(f"  {done} of {total} parts are compiled", file=sys.stderr)


compile_progress = CompileProgress()
