"""An order's life, as one table."""

from enum import StrEnum, auto


class State(StrEnum):
    SENDING = auto()  # the intent is on disk, and no answer has come
    UNKNOWN = auto()  # the answer was lost, so the order may or may not exist
    ACKNOWLEDGED = auto()  # the venue has given it an id, but no verdict
    OPEN = auto()
    ENDING = auto()  # the venue says that it is over, but some of its fills have yet to reach us
    FILLED = auto()
    CANCELED = auto()
    EXPIRED = auto()
    REJECTED = auto()
    LOST = auto()  # the venue has no trace of it, and it is too late for it to arrive


class Step(StrEnum):
    GO_UNANSWERED = auto()
    ACKNOWLEDGE = auto()
    ACCEPT = auto()
    AWAIT_FILLS = auto()
    FILL = auto()
    CANCEL = auto()
    EXPIRE = auto()
    REJECT = auto()
    GIVE_UP = auto()


_ENDS = {
    Step.FILL: State.FILLED,
    Step.CANCEL: State.CANCELED,
    Step.EXPIRE: State.EXPIRED,
    Step.REJECT: State.REJECTED,
    Step.GIVE_UP: State.LOST,
}
_FIRST_NEWS = {Step.ACKNOWLEDGE: State.ACKNOWLEDGED, Step.ACCEPT: State.OPEN, Step.REJECT: State.REJECTED}

# News comes by stream, by reply and by query, in any order. A step that a state lacks is old news.
# No step leads back to SENDING: an order is sent once.
TRANSITIONS: dict[State, dict[Step, State]] = {
    State.SENDING: _FIRST_NEWS | {Step.GO_UNANSWERED: State.UNKNOWN},
    State.UNKNOWN: _FIRST_NEWS | {Step.GIVE_UP: State.LOST},
    State.ACKNOWLEDGED: {Step.ACCEPT: State.OPEN, Step.REJECT: State.REJECTED, Step.GIVE_UP: State.LOST},
    State.OPEN: _ENDS | {Step.AWAIT_FILLS: State.ENDING},
    State.ENDING: _ENDS,
    State.FILLED: {},
    State.CANCELED: {},
    State.EXPIRED: {},
    State.REJECTED: {},
    State.LOST: {},
}
WORKING = tuple(state for state, steps in TRANSITIONS.items() if steps)
