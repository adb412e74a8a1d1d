"""A sliding window of requests. The simulated venue and the live broker's limiter both go by it."""

from tapewise.venue.compiler import Record, Table, kernel, prefetch

# A larger limit counts several requests to a slot, which errs by 0.1% at most, and toward refusing.
MAX_SLOTS = 2_048
_LINE_SLOTS = 8


class RateLimit(Record):
    """A ring with a slot for each request that the window may hold."""

    is_for_cancels: bool
    window_ns: int
    slots: int
    per_slot: int
    slot: int  # the one that the next request takes
    in_slot: int
    free_at_ns: Table[int]


def ring_of(requests: int) -> tuple[int, int]:
    """The number of slots, and the requests to each."""
    per_slot = -(-requests // MAX_SLOTS)
    return requests // per_slot, per_slot


def set_rate_limit(rule: RateLimit, requests: int, window_ns: int, is_for_cancels: bool) -> None:
    rule.is_for_cancels, rule.window_ns = is_for_cancels, window_ns
    rule.slots, rule.per_slot = ring_of(requests)
    rule.slot %= rule.slots


@kernel
def has_room(rule: RateLimit, now_ns: int) -> bool:
    return rule.in_slot > 0 or rule.free_at_ns[rule.slot] <= now_ns


@kernel
def count_request(rule: RateLimit, now_ns: int) -> None:
    rule.free_at_ns[rule.slot] = now_ns + rule.window_ns
    rule.in_slot += 1
    if rule.in_slot >= rule.per_slot:
        rule.slot, rule.in_slot = rule.slot + 1 if rule.slot + 1 < rule.slots else 0, 0
    # A ring is too long to stay in the processor's cache, when a thousand envs have one each.
    prefetch(rule.free_at_ns, rule.slot + _LINE_SLOTS if rule.slot + _LINE_SLOTS < rule.slots else 0)


def has_room_after(rule: RateLimit, now_ns: int, requests: int) -> bool:
    """Whether one more would pass, if that many came first."""
    ahead = (rule.in_slot + requests) // rule.per_slot
    if not ahead:
        return has_room(rule, now_ns)
    return ahead < rule.slots and rule.free_at_ns[(rule.slot + ahead) % rule.slots] <= now_ns
