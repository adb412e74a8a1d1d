"""What a stored file holds, as JSON values. The maker records these, and the tests work them out again."""

import dataclasses
import hashlib

import numpy as np

import tapewise as tw
from tapewise.training.learning.checkpoints import Checkpoint

_EVENT_FIELDS = "ts_ns", "recv_ts_ns", "price", "qty", "kind", "side", "instrument", "more", "id", "symbol_id"


def digest(array):
    """Of the shape and the values, whatever their type in memory."""
    return hashlib.sha256(repr(np.asarray(array).tolist()).encode()).hexdigest()[:16]


def of_tape(path):
    tape = tw.Tape.open(path)
    return {
        "events": {field: digest(tape.events[field]) for field in _EVENT_FIELDS},
        "funding": [list(row) for row in tape.funding[["ts_ns", "symbol_id", "rate"]].tolist()],
        "symbols": [dataclasses.asdict(symbol) for symbol in tape.symbols.values()],
    }


def of_bundle(path, width):
    """A dense network rounds alike on every machine, so its actions can be compared exactly."""
    bundle = tw.Bundle.load(path)
    observations = (np.arange(32 * width) * 37 % 101 / 25 - 2).astype(np.float32).reshape(-1, width)
    return {"info": bundle.info(), "actions": digest([bundle.predict(each)[0] for each in observations])}


def of_checkpoint(path):
    """No public name reads one."""
    checkpoint = Checkpoint({})
    checkpoint.resume_from(path)
    return {
        "validation": checkpoint.validation_returns,
        "learner": {name: digest(array) for name, array in sorted(checkpoint.learner.items())},
        "best": {name: digest(array) for name, array in sorted(checkpoint.best.items())},
    }
