"""One direction of the line to the venue: each message is delayed, and none overtakes another."""

from tapewise.venue.compiler import Record, Table, kernel

RANDOM_MODULUS = 2**31 - 1
_RANDOM_MULTIPLIER = 48_271  # Park and Miller's generator: it cannot overflow, in Python or compiled


class Line(Record):
    """Delays, and the bounds of the messages in transit. Those are in a table beside it."""

    first: int
    end: int
    last_due_ns: int
    random: int
    choices: int
    delays_ns: Table[int]  # equally likely, lowest first


@kernel
def draw_due_time(line: Line, sent_ns: int) -> int:
    delay_ns = line.delays_ns[0]
    if line.choices > 1:
        line.random = line.random * _RANDOM_MULTIPLIER % RANDOM_MODULUS
        delay_ns = line.delays_ns[line.random * line.choices // RANDOM_MODULUS]
    line.last_due_ns = max(line.last_due_ns, sent_ns + delay_ns)
    return line.last_due_ns


@kernel
def in_transit(line: Line) -> int:
    return line.end - line.first


@kernel
def drop_first(line: Line) -> None:
    line.first += 1
    if line.first == line.end:
        # Starting over keeps the same few rows in the processor's cache.
        line.first = line.end = 0
