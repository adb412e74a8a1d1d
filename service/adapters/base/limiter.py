"""Keeps calls within a venue's limits. ccxt's own limiter would queue a cancel behind everything else."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping, Sequence
from enum import Enum, auto

from tapewise.service.adapters.base.capabilities import Capabilities
from tapewise.service.system.clock import VenueClock
from tapewise.venue.engine.rate_limits import RateLimit, count_request, has_room, ring_of, set_rate_limit
from tapewise.venue.profile import load_profile
from tapewise.venue.units import MS_NS, SECOND_NS

_POLL_S = 0.05
# The venue counts a call when it arrives. One that can wait leaves this gap, so as not to arrive too soon.
_JITTER_NS = 200 * MS_NS


class Call(Enum):
    MARKET_DATA = auto()
    QUERY = auto()
    SWITCH = auto()  # the dead-man's
    ORDER = auto()
    CLOSE = auto()  # an order of `flatten`
    CANCEL = auto()


# Of the shared budget: no kind of call can starve one that matters more.
_SHARES = {Call.MARKET_DATA: 0.7, Call.QUERY: 0.8, Call.SWITCH: 0.85, Call.ORDER: 0.9}
_AMPLE_SHARE = 0.5


class Budget:
    """A sliding window of weights, which is within any fixed window of the same size."""

    def __init__(self, limit: int, seconds: float) -> None:
        self._limit, self._seconds = limit, seconds
        self._spent: deque[tuple[float, int]] = deque()
        self._total = 0
        self._others, self._others_until = 0, 0.0  # what the venue counts beyond ours

    def has_room(self, cost: int, share: float = 1.0) -> bool:
        now = time.monotonic()
        while self._spent and self._spent[0][0] <= now - self._seconds:
            self._total -= self._spent.popleft()[1]
        return self._total + self._others * (now < self._others_until) + cost <= self._limit * share

    def spend(self, cost: int) -> None:
        self._spent.append((time.monotonic(), cost))
        self._total += cost

    def hear_of_use(self, used: int, venue_ns: int) -> None:
        """The venue counts by address, so an earlier process's calls too, until its window ends."""
        self._others = max(used - self._total, 0)
        self._others_until = time.monotonic() + self._seconds - venue_ns / SECOND_NS % self._seconds


class RateLimiter:
    """Every call draws its weight from `shared`. Each kind also counts by the simulated venue's own rule."""

    def __init__(
        self,
        shared: Budget,
        orders: Sequence[RateLimit] = (),
        cancels: Sequence[RateLimit] = (),
        queries: Sequence[RateLimit] = (),
        order_weight: int = 1,
        used_weight_header: str | None = None,
        endpoints: Mapping[str, RateLimit] | None = None,
    ) -> None:
        self._endpoints = endpoints or {}
        self._shared, self._order_weight, self._used_weight_header = shared, order_weight, used_weight_header
        self._own = {Call.ORDER: orders, Call.CLOSE: orders, Call.CANCEL: cancels, Call.QUERY: queries}
        self._paused_until = 0.0
        self.clock = VenueClock()  # the venue's windows end by it

    @property
    def pause_left_s(self) -> float:
        return max(self._paused_until - time.monotonic(), 0.0)

    @property
    def is_paused(self) -> bool:
        return self.pause_left_s > 0

    @property
    def has_ample_room(self) -> bool:
        """For calls that are only worth making then."""
        return self._shared.has_room(0, _AMPLE_SHARE)

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def hear_of_use(self, headers: Mapping[str, str]) -> None:
        used = next(
            (value for name, value in headers.items() if name.lower() == self._used_weight_header), ""
        )
        if used.isdecimal():
            self._shared.hear_of_use(int(used), self.clock.now_ns())

    async def sit_out_pause(self) -> None:
        while left_s := self.pause_left_s:  # noqa: ASYNC110
            await asyncio.sleep(max(left_s, _POLL_S))

    def has_room(self, call: Call, weight: int | None = None) -> bool:
        """With no weight, an order's."""
        cost, now_ns = self._order_weight if weight is None else weight, time.monotonic_ns()
        is_open = not self.is_paused and self._shared.has_room(cost, _SHARES.get(call, 1.0))
        now_ns -= 0 if call is Call.ORDER else _JITTER_NS
        return is_open and all(has_room(rule, now_ns) for rule in self._own.get(call, ()))

    def try_take(self, call: Call, weight: int | None = None) -> bool:
        if not self.has_room(call, weight):
            return False
        self._shared.spend(self._order_weight if weight is None else weight)
        for rule in self._own.get(call, ()):
            count_request(rule, time.monotonic_ns())
        return True

    async def take(self, call: Call, weight: int = 1) -> None:
        while not self.try_take(call, weight):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_S)

    async def take_turn(self, endpoint: str) -> None:
        """Where it has a limit of its own."""
        if rule := self._endpoints.get(endpoint):
            while not has_room(rule, time.monotonic_ns() - _JITTER_NS):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_S)
            count_request(rule, time.monotonic_ns())


def limiter_for(venue: Capabilities, ccxt_interval_ms: float) -> RateLimiter:
    """Orders and cancels have the limits of the venue's preset, as in training."""
    if not (venue.budget and venue.preset):
        return RateLimiter(Budget(max(round(10_000 / ccxt_interval_ms), 20), 10))
    budget, (orders, cancels) = venue.budget, _rules_of(venue.preset)
    queries = [_rule(budget.queries_per_second, 1)] if budget.queries_per_second else []
    shared = Budget(budget.weight, budget.seconds)
    endpoints = {name: _rule(requests, seconds) for name, (requests, seconds) in budget.endpoints.items()}
    own = budget.order_weight, budget.used_weight_header, endpoints
    return RateLimiter(shared, orders, cancels, queries, *own)


def _rules_of(preset: str) -> tuple[list[RateLimit], list[RateLimit]]:
    limits = load_profile(preset).rate_limits
    orders, cancels = (
        [_rule(limit.requests, limit.per_seconds) for limit in limits if limit.applies_to == kind]
        for kind in ("orders", "cancels")
    )
    return orders, cancels


def _rule(requests: int, seconds: float) -> RateLimit:
    rule = RateLimit.allocate(free_at_ns=ring_of(requests)[0])
    set_rate_limit(rule, requests, round(seconds * SECOND_NS), is_for_cancels=False)
    return rule
