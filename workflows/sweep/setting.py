"""What a sweep's jobs have in common. With it, any process on any machine can do one."""

import hashlib
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Self

from tapewise.service.engine.loading import load_builder
from tapewise.strategies.bundles.builders import BuilderFactory
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.manifest import TrainingTape
from tapewise.training.learning.recipe import BaseRecipe
from tapewise.training.learning.rounds import Job
from tapewise.training.walk_forward import Fold
from tapewise.venue.errors import InputError
from tapewise.venue.profile import VenueProfile
from tapewise.venue.stack import VenueStack
from tapewise.workflows.datasets.dataset import Dataset
from tapewise.workflows.judging.contenders import Contender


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
    data: Dataset
    venue: VenueProfile
    equity: float
    builder: Code | None = None
    builder_digest: str | None = None

    @classmethod
    def of(cls, data: Dataset, stack: VenueStack, builder: BuilderFactory | None = None) -> Self:
        code = (Code.named(builder.name), builder.digest) if builder else (None, None)
        return cls(data, stack.profile, stack.account().equity(), *code)

    def stack(self) -> VenueStack:
        return VenueStack(self.venue, 1, self.equity)

    def portable(self) -> Self:
        return replace(self, data=self.data.portable())

    def identity(self) -> dict[str, Any]:
        tape = self.data.tape
        return {
            "version": version("tapewise"),
            "tape": TrainingTape.of(tape.batches(), list(tape.symbols), tape.prints).fingerprint,
            "funding": hashlib.sha256(tape.funding.tobytes()).hexdigest(),
            **self.data.identity(),
            "equity": self.equity,
            "venue": self.venue.model_dump(mode="json"),
        } | ({"builder": self.builder_digest} if self.builder else {})

    def trained(self, fold: Fold, recipe: BaseRecipe) -> tuple[Bundle, Contender]:
        """The bundle, and the same on the fold's test window."""
        builder = load_builder(self.builder.here()) if self.builder else None
        if builder and builder.digest != self.builder_digest:
            raise InputError(f"a worker found another source for {builder.name} than the sweep began with")
        job, (past, later) = Job(recipe, self.stack()), self.data.windows(fold)
        bundle, _ = past.train(job, builder)
        return bundle, later.contender(bundle, job.stack)


@cache
def _copy_of(name: str, source: bytes) -> Path:
    path = Path(_scratch().name, hashlib.sha256(source).hexdigest()[:16], name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(source)
    return path


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tapewise-")
