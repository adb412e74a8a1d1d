"""Where a training run stands, so that an interrupted one ends as it would have."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from tapewise.strategies.bundles.storage import Arrays, load_arrays, save_arrays
from tapewise.venue.errors import InputError

_KIND, _FORMAT_VERSION = "checkpoint", 2


@dataclass
class Checkpoint:
    identity: dict[str, Any]  # JSON values: all that the result depends on
    validation_returns: list[float] = field(default_factory=list)  # one a round
    learner: Arrays = field(default_factory=dict)
    best: Arrays = field(default_factory=dict)  # the bundle's arrays at the best round

    def save(self, path: Path) -> None:
        header = {"format": _FORMAT_VERSION, "identity": self.identity, "returns": self.validation_returns}
        parts = {"learner": self.learner, "best": self.best}
        save_arrays(
            path, _KIND, header, {f"{p}:{name}": a for p, own in parts.items() for name, a in own.items()}
        )

    def resume_from(self, path: Path) -> None:
        try:
            header, arrays = load_arrays(path, _KIND, _FORMAT_VERSION)
        except InputError as error:
            raise InputError(f"{error}. Pass --no-resume to start afresh") from None
        changed = [key for key, value in self.identity.items() if header["identity"].get(key) != value]
        if changed:
            raise InputError(
                f"{path} is from a run with another {', '.join(changed)}: repeat its command to finish it, "
                "or pass --no-resume to start afresh"
            )
        self.validation_returns = header["returns"]
        self.learner, self.best = _part(arrays, "learner:"), _part(arrays, "best:")


def digest_of(arrays: Arrays) -> str:
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()


def is_of_sb3(path: Path) -> bool:
    """As every checkpoint of format 1 is. One that cannot be read is refused later, with advice."""
    try:
        return not load_arrays(path, _KIND, _FORMAT_VERSION)[0]["identity"].get("learner")
    except InputError:
        return False


def _part(arrays: Arrays, prefix: str) -> dict[str, NDArray[Any]]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
