"""The memory that judging and the gate take on a long tape: python benchmarks/long_tape.py [TRADES]"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import resources

from race import Bound, shown

import tapewise as tw

BUNDLE = str(resources.files("tapewise.workflows") / "demo.bundle")
COMMANDS = {
    "evaluate": ["evaluate", BUNDLE],
    "evaluate --report": ["evaluate", BUNDLE, "--report", "report.html"],
    "gate": ["gate", "--policy", BUNDLE],
}


def results(trades: int) -> Iterator[Bound]:
    with tempfile.TemporaryDirectory() as folder:
        tw.synthesize(trades=5_000, seed=2, signal=0.3).save(f"{folder}/short")
        tw.synthesize(trades=trades, seed=2, signal=0.3).save(f"{folder}/long")
        for name, words in COMMANDS.items():
            for tape in ("short", "long"):  # the first compiles what is missing
                command, began = [sys.executable, "-m", "tapewise", *words, "--tape", tape], time.monotonic()
                _, status, usage = os.wait4(
                    subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL).pid, 0
                )
                assert status == 0, command
            took = f"{time.monotonic() - began:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} of CPU"
            yield Bound(f"{name}: {took}", usage.ru_maxrss / 1_024, "MB", 500)


if __name__ == "__main__":
    found = shown(results(int(sys.argv[1]) if sys.argv[1:] else 30_000_000))
    sys.exit(any(isinstance(bound, Bound) and bound.value > bound.most for bound in found))
