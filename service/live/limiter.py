"""Keeps calls within a venue's limits. ccxt's own limiter would queue a cancel behind everything else."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from enum import Enum, auto

_POLL_S = 0.05


class Call(Enum):
    ORDER = auto()
    CANCEL = auto()
    QUERY = auto()


# Of the shared budget. Queries cannot starve orders, and neither can starve cancels.
_SHARES = {Call.QUERY: 0.7, Call.ORDER: 0.8, Call.CANCEL: 1.0}


class Budget:
    """A sliding window, which is within any fixed window of the same size."""

    def __init__(self, limit: int, seconds: float) -> None:
        self._limit, self._seconds = limit, seconds
        self._spent: deque[tuple[float, int]] = deque()
        self._total = 0

    def has_room(self, cost: int, share: float = 1.0) -> bool:
        while self._spent and self._spent[0][0] <= time.monotonic() - self._seconds:
            self._total -= self._spent.popleft()[1]
        return self._total + cost <= self._limit * share

    def spend(self, cost: int) -> None:
        self._spent.append((time.monotonic(), cost))
        self._total += cost


class RateLimiter:
    """Every call draws its weight from `shared`. Orders and cancels also count in budgets of their own."""

    def __init__(self, shared: Budget, orders: Sequence[Budget] = (), cancels: Sequence[Budget] = ()) -> None:
        self._shared = shared
        self._own = {Call.ORDER: orders, Call.CANCEL: cancels, Call.QUERY: ()}
        self._paused_until = 0.0

    @property
    def is_paused(self) -> bool:
        return time.monotonic() < self._paused_until

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    async def sit_out_pause(self) -> None:
        while (left_s := self._paused_until - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(max(left_s, _POLL_S))

    def try_take(self, call: Call, weight: int = 1) -> bool:
        share, own = _SHARES[call], self._own[call]
        if self.is_paused or not self._shared.has_room(weight, share) or not all(b.has_room(1) for b in own):
            return False
        self._shared.spend(weight)
        for budget in own:
            budget.spend(1)
        return True

    async def take(self, call: Call, weight: int = 1) -> None:
        while not self.try_take(call, weight):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_S)
