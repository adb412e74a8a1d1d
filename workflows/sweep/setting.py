"""What a sweep's jobs have in common. With it, any process on any machine can do one."""

import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from tapewise.replay.arrays import collect
from tapewise.replay.bars.bars import Bars
from tapewise.replay.bars.prints import CLOSE_DELAY_NS, tape_of
from tapewise.replay.periods import end_to_end
from tapewise.replay.source import Source, TapeSymbol
from tapewise.replay.tape import Tape
from tapewise.service.engine.loading import load_builder
from tapewise.strategies.bundles.builders import BuilderFactory
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.manifest import TrainingTape
from tapewise.training.learning.recipe import Lessons
from tapewise.training.learning.rounds import Job
from tapewise.training.learning.train import train
from tapewise.training.stocks.train import train_on_bars
from tapewise.training.walk_forward import Fold
from tapewise.venue.errors import InputError
from tapewise.venue.profile import VenueProfile
from tapewise.venue.stack import VenueStack
from tapewise.workflows.judging.contenders import BundleOnBars, BundleOnTape, Contender


class Code(NamedTuple):
    """A user's class. Its file comes along, for a node that lacks it."""

    name: str
    path: Path | None = None
    source: bytes = b""

    @classmethod
    def named(cls, name: str) -> "Code":
        module = name.rpartition(":")[0]
        path = Path(module if module.endswith(".py") else f"{module}.py").expanduser().absolute()
        return cls(name, path, path.read_bytes()) if path.is_file() else cls(name)

    def here(self) -> str:
        """A name by which this process can load it."""
        if self.path is None:
            return self.name
        is_here = self.path.is_file() and self.path.read_bytes() == self.source
        path = self.path if is_here else _copy_of(self.path.name, self.source)
        return f"{path}:{self.name.rpartition(':')[2]}"


@dataclass(frozen=True)
class Setting:
    periods: Sequence[Tape]  # none with bars
    bars: Bars | None
    venue: VenueProfile
    equity: float
    builder: Code | None = None
    builder_digest: str | None = None

    @classmethod
    def of(
        cls, market: Sequence[Tape] | Bars, stack: VenueStack, builder: BuilderFactory | None = None
    ) -> Self:
        periods, bars = ((), market) if isinstance(market, Bars) else (market, None)
        code = (Code.named(builder.name), builder.digest) if builder else (None, None)
        return cls(periods, bars, stack.profile, stack.account().equity(), *code)

    @property
    def tape(self) -> Tape:
        """Of all the data. With bars, it holds their closes."""
        return end_to_end(self.periods) if self.bars is None else tape_of(self.bars, with_opens=False)

    def stack(self) -> VenueStack:
        return VenueStack(self.venue, 1, self.equity)

    def portable(self) -> Self:
        """With the events in place of the files that they are in."""
        held = [
            Tape._holding(collect(tape.batches()), replace(tape._source, symbols=dict(tape.symbols)))
            for tape in self.periods
        ]
        return replace(self, periods=held)

    def identity(self) -> dict[str, Any]:
        tape = self.tape
        return {
            "version": version("tapewise"),
            "tape": TrainingTape.of(tape.batches(), list(tape.symbols), tape.prints).fingerprint,
            "funding": hashlib.sha256(tape.funding.tobytes()).hexdigest(),
            "bars": self.bars and self.bars.fingerprint(),
            "equity": self.equity,
            "venue": self.venue.model_dump(mode="json"),
        } | ({"builder": self.builder_digest} if self.builder else {})

    def trained(self, fold: Fold, recipe: Lessons) -> tuple[Bundle, Contender]:
        """The bundle, and the same on the fold's test window."""
        job = Job(recipe, self.stack())
        if self.bars is not None:
            bundle, _ = train_on_bars(self.bars_in(*fold[:2]), job)
            return bundle, BundleOnBars(bundle, self.bars_in(*fold[1:]), job.stack)
        builder = load_builder(self.builder.here()) if self.builder else None
        if builder and builder.digest != self.builder_digest:
            raise InputError(f"a worker found another source for {builder.name} than the sweep began with")
        past, later = self.periods_in(*fold[:2]), self.periods_in(*fold[1:])
        bundle, _ = train(past, job, builder)
        follows_on = len(self._overlapping(fold.train_start_ns, fold.test_end_ns)) < len(past) + len(later)
        return bundle, BundleOnTape(bundle, end_to_end(later), job.stack, past[-1] if follows_on else None)

    def bars_in(self, start_ns: int, end_ns: int) -> Bars:
        assert self.bars is not None
        return self.bars.slice(start_ns - CLOSE_DELAY_NS, end_ns - CLOSE_DELAY_NS)

    def periods_in(self, start_ns: int, end_ns: int) -> list[Tape]:
        """With nothing from outside the window: even tick and lot are inferred from its own prints."""
        parts = []
        for tape in self._overlapping(start_ns, end_ns):
            part, names = (
                tape.slice(start_ns, end_ns),
                {i: TapeSymbol(i, s.name) for i, s in tape.symbols.items()},
            )
            kinds = {name: getattr(tape, name) for name in ("prints", "candle_ns", "candle_columns")}
            parts.append(Tape(Source(part.batches, names, funding=np.array(part.funding), **kinds)))
        return [part for part in parts if part._survey.traded]

    def _overlapping(self, start_ns: int, end_ns: int) -> list[Tape]:
        if len(self.periods) == 1:
            return list(self.periods)
        return [t for t in self.periods if t._survey.span_ns[0] < end_ns and start_ns <= t._survey.span_ns[1]]


@cache
def _copy_of(name: str, source: bytes) -> Path:
    path = Path(_scratch().name, hashlib.sha256(source).hexdigest()[:16], name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(source)
    return path


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tapewise-")
