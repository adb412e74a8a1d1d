"""A place in a tape. It holds one batch, floors times to milliseconds, and never goes back in time."""

from collections import deque
from collections.abc import Iterator

from tapewise.replay.tape import Tape
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events
from tapewise.venue.messages import Event
from tapewise.venue.units import MS_NS, NEVER_NS, SECOND_NS


class Cursor:
    def __init__(self, tape: Tape, shift_ns: int = 0) -> None:
        self.looping = False
        # Added to the tape's times. It grows after a loop, or a seek to the past.
        self.shift_ns = self._first_shift_ns = shift_ns // MS_NS * MS_NS
        self.damage: InputError | None = None  # what ended the tape early
        self._tape = tape
        self._batches: Iterator[Events] = tape.batches()
        self._rows: deque[Event] = deque()
        self._last_ns = 0
        if not self._refill():
            raise self.damage or InputError("the tape has no events to serve")
        self.first_ns = self._rows[0].ts_ns

    @property
    def next_ns(self) -> int:
        """NEVER_NS at the end."""
        if not self._rows and not self._refill() and self.looping and not self.damage:
            self.seek(self.first_ns - self._first_shift_ns, self._last_ns + SECOND_NS)
        return self._rows[0].ts_ns if self._rows else NEVER_NS

    def take(self) -> list[Event]:
        """The next trade, mark or whole book update. There must be one."""
        rows = [self._rows.popleft()]
        while rows[-1].more:
            rows.append(self._rows.popleft())
        self._last_ns = rows[0].ts_ns
        return rows

    def seek(self, tape_ns: int, earliest_ns: int) -> None:
        """Go on from `tape_ns`, shifted as far as it takes to start at `earliest_ns` or later."""
        batches = self._tape.slice(tape_ns).batches()
        first = next(batches, None)
        if first is None:
            raise InputError("cannot seek there: the tape ends before that time")
        self.shift_ns = max(self._first_shift_ns, earliest_ns - int(first["ts_ns"][0]) // MS_NS * MS_NS)
        self._batches = batches
        self._load(first)

    def _refill(self) -> bool:
        try:
            self._load(next(self._batches))
        except StopIteration:
            pass
        except InputError as error:
            self.damage = error
        return bool(self._rows)

    def _load(self, batch: Events) -> None:
        times = batch["ts_ns"] // MS_NS * MS_NS + self.shift_ns
        columns = (batch[name].tolist() for name in Event._fields[1:])
        self._rows = deque(map(Event, times.tolist(), *columns))
