"""Plays the tape at a multiple of real time, and lets a reply wait for what the tape will decide."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress

from tapewise.replay.exchange.core import ExchangeCore
from tapewise.venue.errors import InputError
from tapewise.venue.units import NEVER_NS, SECOND_NS

MAX_SPEED = 1e9
_ROWS_PER_TURN = 256
_MIN_SLEEP_S, _MAX_SLEEP_S = 0.001, 0.25
_REPLY_PATIENCE_S = 1.0
_FIRST_CLIENT_GRACE_S = 0.5  # for its other subscriptions


class Player:
    def __init__(self, core: ExchangeCore) -> None:
        self.speed = 1.0
        self.is_playing = self.awaits_client = False
        self._core = core
        self._anchor_ns, self._anchored_at, self._pace = 0, 0.0, 1.0
        self._changed = asyncio.Event()
        self._waiters: dict[asyncio.Future[None], Callable[[], object]] = {}

    @property
    def has_ended(self) -> bool:
        return self._core.cursor.next_ns == NEVER_NS

    def play(self, speed: float | None = None, *, await_client: bool = False) -> None:
        speed = self.speed if speed is None else checked_speed(speed)
        self.speed, self.is_playing, self.awaits_client = speed, not await_client, await_client
        self._anchor(self._core.now_ns if self._core.rows_released else self._core.cursor.next_ns)

    def set_clock(self, ts_ns: int) -> None:
        """Play on as if the tape's time were that. The rows before it come at once."""
        self._anchor(ts_ns)

    def pause(self) -> None:
        self.is_playing = self.awaits_client = False
        self._wake_waiters()

    def seek(self, tape_ns: int) -> None:
        core = self._core
        core.cursor.seek(tape_ns, core.now_ns + SECOND_NS)
        self.skip_silence()

    def skip_silence(self) -> None:
        """Go to just before the next row."""
        core = self._core
        core.wait_until(core.cursor.next_ns - SECOND_NS)
        self._anchor(core.cursor.next_ns)

    def skip(self, rows: int) -> None:
        """Release rows at once, and go on from there."""
        for _ in range(rows):
            if not self._core.release():
                break
        self._anchor(self._core.now_ns)

    def note_client(self) -> None:
        if self.awaits_client:
            self.play()
            self._anchored_at += _FIRST_CLIENT_GRACE_S

    def catch_up(self) -> bool:
        """Release a turn's worth of the rows that are due, and return whether more are."""
        elapsed_s = time.monotonic() - self._anchored_at
        if not self.is_playing or elapsed_s < 0:
            return False
        core = self._core
        due_ns = self._anchor_ns + int(elapsed_s * self._pace * SECOND_NS)
        for _ in range(_ROWS_PER_TURN):
            if core.cursor.next_ns > min(due_ns, NEVER_NS - 1):
                break
            core.release()
        if self.has_ended and self._pace > 1:
            self._anchor(due_ns := core.now_ns)
        core.wait_until(due_ns)
        core.handle_due_requests()
        self._wake_waiters()
        return core.cursor.next_ns <= due_ns

    async def run(self) -> None:
        while True:
            if self.catch_up():
                await asyncio.sleep(0)
                continue
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._idle_s()):
                    await self._changed.wait()

    async def outcome(self, is_known: Callable[[], object]) -> None:
        """Wait until it is, but not long, and not at all while the tape stands still."""
        if is_known() or not self.is_playing:
            return
        waiter = asyncio.get_running_loop().create_future()
        self._waiters[waiter] = is_known
        try:
            await asyncio.wait([waiter], timeout=_REPLY_PATIENCE_S)
        finally:
            del self._waiters[waiter]

    def _idle_s(self) -> float | None:
        if not self.is_playing:
            return None
        ahead_s = (self._core.cursor.next_ns - self._anchor_ns) / SECOND_NS / self._pace
        return min(max(self._anchored_at + ahead_s - time.monotonic(), _MIN_SLEEP_S), _MAX_SLEEP_S)

    def _anchor(self, ts_ns: int) -> None:
        self._anchor_ns, self._anchored_at = ts_ns, time.monotonic()
        # Past the end, a fast tape's clock must not run on for years.
        self._pace = min(self.speed, 1.0) if self.has_ended else self.speed
        self._changed.set()

    def _wake_waiters(self) -> None:
        for waiter, is_known in self._waiters.items():
            if not waiter.done() and (is_known() or not self.is_playing):
                waiter.set_result(None)


def checked_speed(speed: object) -> float:
    if not isinstance(speed, int | float) or math.isnan(speed) or not 0 < speed <= MAX_SPEED:
        raise InputError(f"the speed must be a number above 0, up to {MAX_SPEED:g}, not {speed!r}")
    return float(speed)
