"""The memory that long tapes take: python benchmarks/long_tape.py [TRADES]

Training gets a tape that is 3⅓ times as long as the one that is judged.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from importlib import resources

import numpy as np
from race import Bound, shown

import tapewise as tw
from tapewise.venue.units import DAY_NS

BUNDLE = str(resources.files("tapewise.workflows") / "demo.bundle")
COMMANDS = {
    "evaluate": ["evaluate", BUNDLE],
    "evaluate --report": ["evaluate", BUNDLE, "--report", "report.html"],
    "gate": ["gate", "--policy", BUNDLE],
}


def peak(name: str, folder: str, words: list[str], short: list[str], long: list[str], most: int) -> Bound:
    for tapes in (short, long):  # the first compiles what is missing
        command, began = [sys.executable, "-m", "tapewise", *words], time.monotonic()
        command += [word for tape in tapes for word in ("--tape", tape)]
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0, command
    took = f"{time.monotonic() - began:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} of CPU"
    return Bound(f"{name}: {took}", usage.ru_maxrss / 1_024, "MB", most)


def save_apart(trades: int, folder: str, names: list[str]) -> None:
    """With a day between each two."""
    tape = tw.synthesize(trades=trades // len(names), seed=2, signal=0.3)
    first_ns, last_ns = tape._survey.span_ns

    def shifted(place: int) -> Iterator[np.ndarray]:
        for batch in tape.batches():
            batch = batch.copy()
            batch["ts_ns"] += place * (last_ns - first_ns + DAY_NS)
            yield batch

    for place, name in enumerate(names):
        part = tape._part(read=partial(shifted, place), symbols=dict(tape.symbols), funding=tape.funding[:0])
        part.save(f"{folder}/{name}", compress=True)


def results(trades: int) -> Iterator[Bound]:
    with tempfile.TemporaryDirectory() as folder:
        tw.synthesize(trades=5_000, seed=2, signal=0.3).save(f"{folder}/short")
        tw.synthesize(trades=trades, seed=2, signal=0.3).save(f"{folder}/long")
        for name, words in COMMANDS.items():
            yield peak(name, folder, words, ["short"], ["long"], 500)
        for name, tapes in (("train", ["longer"]), ("train, four tapes", ["a", "b", "c", "d"])):
            save_apart(trades * 10 // 3, folder, tapes)
            yield peak(name, folder, ["train", "--out", "policy"], ["short"], tapes, 1_500)


if __name__ == "__main__":
    found = shown(results(int(sys.argv[1]) if sys.argv[1:] else 30_000_000))
    sys.exit(any(isinstance(bound, Bound) and bound.value > bound.most for bound in found))
