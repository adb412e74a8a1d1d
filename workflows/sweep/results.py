"""A sweep's finished jobs on disk, so that an interrupted sweep does only what is left."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.storage import load_arrays, save_arrays
from tapewise.training.evaluation.judge import Evaluation
from tapewise.training.evaluation.rollout import Curve, Rollout
from tapewise.venue.errors import InputError
from tapewise.venue.files import write_whole
from tapewise.venue.simulator import REPORT_ROW

_KIND, _FORMAT_VERSION = "result", 1
_CURVE = [field.name for field in fields(Curve)]


class Results:
    def __init__(self, folder: Path, identity: dict[str, Any]) -> None:
        self._folder = folder
        marker, text = folder / "sweep.json", json.dumps(identity, indent=2).encode()
        if not marker.exists():
            write_whole(marker, text)
        elif marker.read_bytes() != text:
            raise InputError(
                f"{folder} holds a sweep with another tape or other settings: choose another folder"
            )

    def __contains__(self, key: str) -> bool:
        return self._path(key).exists()

    def add(self, key: str, evaluation: Evaluation, bundle: Bundle | None) -> None:
        if bundle:
            bundle.save(self._folder / f"{key}.bundle")
        policy = evaluation.policy
        curves = {"policy": policy, **evaluation.baselines}
        arrays = {f"{name}.{part}": getattr(curve, part) for name, curve in curves.items() for part in _CURVE}
        arrays |= {
            "positions": policy.positions,
            "targets": policy.targets,
            "fills": evaluation.fills.view("i8"),
        }
        header = {
            "format": _FORMAT_VERSION,
            "figures": evaluation.figures,
            "baselines": list(evaluation.baselines),
            "symbol_ids": evaluation.symbol_ids,
            "is_liquidated": policy.is_liquidated,
        }
        save_arrays(self._path(key), _KIND, header, arrays)

    def __getitem__(self, key: str) -> Evaluation:
        header, arrays = load_arrays(self._path(key), _KIND, _FORMAT_VERSION)

        def curve(name: str) -> Curve:
            return Curve(*(arrays[f"{name}.{part}"] for part in _CURVE))

        own = vars(curve("policy")) | {"positions": arrays["positions"], "targets": arrays["targets"]}
        policy = Rollout(**own, is_liquidated=header["is_liquidated"])
        baselines = {name: curve(name) for name in header["baselines"]}
        return Evaluation(
            header["figures"], policy, baselines, arrays["fills"].view(REPORT_ROW), header["symbol_ids"]
        )

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.result"
