"""A run's curves, for TensorBoard."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tapewise.venue.errors import InputError

_MOST_POINTS = 1_000


class Curves:
    def __init__(self, writer: Any, total_steps: int) -> None:
        self._writer, self._spacing, self._next_step = writer, total_steps / _MOST_POINTS, 0.0

    def add_training(self, step: int, figures: Callable[[], Mapping[str, float]]) -> None:
        if self._writer and step >= self._next_step:
            self._next_step = step + self._spacing
            for name, value in figures().items():
                self._writer.add_scalar(f"train/{name}", value, step)

    def add_validation(self, step: int, return_pct: float, fills: int) -> None:
        if self._writer:
            self._writer.add_scalar("validation/return_pct", return_pct, step)
            self._writer.add_scalar("validation/fills", fills, step)
            self._writer.flush()


@contextmanager
def curves_in(folder: Path | None, resumed_at: int, total_steps: int) -> Iterator[Curves]:
    """With no folder, they go nowhere."""
    if folder is None:
        yield Curves(None, total_steps)
        return
    from tensorboardX import SummaryWriter

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write TensorBoard's files in {folder}: {error.strerror}") from None
    # TensorBoard then hides what an interrupted run wrote after its checkpoint.
    with SummaryWriter(str(folder.absolute()), purge_step=resumed_at + 1 if resumed_at else 0) as writer:
        yield Curves(writer, total_steps)
