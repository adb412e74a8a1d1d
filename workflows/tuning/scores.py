"""A search's scores so far, in a file. A repeated search tries the same candidates, and finds them here."""

import hashlib
import json
from pathlib import Path
from typing import Any, TypeAlias

from tapewise.venue.errors import InputError
from tapewise.venue.files import write_whole

Score: TypeAlias = float | str  # a return in percent, or why there is none

_KIND, _FORMAT_VERSION = "tapewise.trials", 1


class Scores:
    def __init__(self, path: Path, identity: dict[str, Any], resume: bool) -> None:
        self._path, self._identity = path, json.loads(json.dumps(identity))
        self._scores: dict[str, Score] = {}
        self._stored: set[str] = set()
        stored = self._read() if path.exists() else None
        if not (stored and resume):
            return
        if stored["identity"] == self._identity:
            self._scores, self._stored = stored["scores"], set(stored["scores"])
        elif not stored["is_finished"]:
            changed = [key for key, own in self._identity.items() if stored["identity"].get(key) != own]
            raise InputError(
                f"{path} is from a search with another {', '.join(changed) or 'builder'}: repeat its command "
                "to finish it, or pass --no-resume to start afresh"
            )

    @staticmethod
    def key(choices: dict[str, Any], fold: int) -> str:
        return hashlib.sha256(json.dumps([choices, fold], sort_keys=True).encode()).hexdigest()[:20]

    def __contains__(self, key: str) -> bool:
        return key in self._scores

    def __getitem__(self, key: str) -> Score:
        return self._scores[key]

    def was_stored(self, key: str) -> bool:
        """By an earlier run."""
        return key in self._stored

    def add(self, key: str, score: Score) -> None:
        self._scores[key] = score
        self.save(is_finished=False)

    def save(self, is_finished: bool) -> None:
        content = {"identity": self._identity, "is_finished": is_finished, "scores": self._scores}
        write_whole(self._path, json.dumps({_KIND: _FORMAT_VERSION} | content, indent=1).encode())

    def _read(self) -> dict[str, Any]:
        """Any other file is left alone, even by a search that starts afresh."""
        try:
            stored: dict[str, Any] = json.loads(self._path.read_bytes())
            is_ours = (
                stored[_KIND] == _FORMAT_VERSION and {"identity", "is_finished", "scores"} <= stored.keys()
            )
        except (ValueError, TypeError, KeyError, RecursionError):
            is_ours = False
        if not is_ours:
            raise InputError(
                f"{self._path} is not a search's record that this release reads: move it, or change --out"
            )
        return stored
