"""What a vector's envs look up, where a single env replays every event."""

from tapewise.training.engine.book_history import BookHistory
from tapewise.training.engine.skipping import DecisionPoint
from tapewise.venue.compiler import Links, References, Table


class Shared(Links):
    books: References[BookHistory]  # one for each of the trader's symbols, or none on a tape with no book
    points: Table[DecisionPoint]  # none where they would not pay
