"""A sweep's finished jobs on disk, so that an interrupted sweep does only what is left."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.storage import load_arrays, save_arrays
from tapewise.training.evaluation.curves import Curve
from tapewise.training.evaluation.evaluation import Evaluation
from tapewise.training.evaluation.gains import Gains
from tapewise.training.evaluation.scores import Moments
from tapewise.venue.errors import InputError
from tapewise.venue.files import write_whole
from tapewise.venue.simulator import REPORT_ROW

_KIND, _FORMAT_VERSION = "result", 2
_MARKER = "sweep.json"


def was_begun_with_sb3(folder: Path) -> bool:
    """As every sweep of release 0.1.0 was, whose command named no learner."""
    return (folder / _MARKER).is_file() and b'"learner":' not in (folder / _MARKER).read_bytes()


def _is_same(stored: bytes, text: bytes) -> bool:
    """The order of the keys is no difference."""
    with suppress(ValueError):
        return bool(json.loads(stored) == json.loads(text))
    return False


class Results:
    def __init__(self, folder: Path, identity: dict[str, Any]) -> None:
        self._folder = folder
        marker, text = folder / _MARKER, json.dumps(identity, indent=2).encode()
        if not marker.exists():
            write_whole(marker, text)
        elif not _is_same(marker.read_bytes(), text):
            raise InputError(
                f"{folder} holds a sweep with another tape or other settings: choose another folder"
            )

    def __contains__(self, key: str) -> bool:
        """A result of format 1 lacks what a verdict needs, so its job is done again."""
        path = self._path(key)
        return path.exists() and load_arrays(path, _KIND, _FORMAT_VERSION)[0]["format"] == _FORMAT_VERSION

    def add(self, key: str, evaluation: Evaluation, bundle: Bundle | None) -> None:
        if bundle:
            bundle.save(self._folder / f"{key}.bundle")
        parts = {
            "policy": evaluation.policy,
            "gains": evaluation.gains,
            "whole": evaluation.whole_gains,
            **evaluation.baselines,
        }
        arrays = {
            f"{name}.{field}": value for name, part in parts.items() for field, value in vars(part).items()
        }
        header = {
            "format": _FORMAT_VERSION,
            "figures": evaluation.figures,
            "baselines": list(evaluation.baselines),
            "fill_counts": evaluation.fill_counts,
            "names": list(evaluation.names.items()),
        }
        samples = {"targets": evaluation.targets, "fills": evaluation.fills.view("i8")}
        save_arrays(self._path(key), _KIND, header, arrays | samples)

    def __getitem__(self, key: str) -> Evaluation:
        header, arrays = load_arrays(self._path(key), _KIND, _FORMAT_VERSION)

        def fields_of(name: str) -> dict[str, Any]:
            return {
                label.partition(".")[2]: array
                for label, array in arrays.items()
                if label.startswith(f"{name}.")
            }

        def gains_of(name: str) -> Gains:
            parts = fields_of(name)
            parts |= {
                count: parts[count].item()
                for count in ("opening_equity", "timed_steps", "span_ns", "compounds")
            }
            parts["moments"] = Moments(*parts["moments"].tolist())
            return Gains(**parts)

        return Evaluation(
            header["figures"],
            Curve(**fields_of("policy")),
            {name: Curve(**fields_of(name)) for name in header["baselines"]},
            gains_of("gains"),
            gains_of("whole"),
            arrays["fills"].view(REPORT_ROW),
            header["fill_counts"],
            arrays["targets"],
            dict(header["names"]),
        )

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.result"
