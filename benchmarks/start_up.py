"""How long a user waits for the command line: python benchmarks/start_up.py"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from race import Bound, in_turns, seconds, shown

import tapewise as tw

ROUNDS = 11
TAPEWISE = Path(sys.executable).with_name("tapewise")
DEMO = str(resources.files("tapewise.workflows") / "demo.bundle")


def until_it_ends(*arguments: object) -> float:
    command = [TAPEWISE, *map(str, arguments)]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True), time.perf_counter)


def results() -> Iterator[Bound]:
    with tempfile.TemporaryDirectory() as folder:
        tape = Path(folder, "tape")
        tw.synthesize(trades=100, seed=0).save(tape)
        run = "run", "--policy", DEMO, "--tape", tape, "--port", 0

        os.environ["NUMBA_CACHE_DIR"] = str(Path(folder, "cache"))
        cold_run = until_it_ends(*run)
        os.environ["NUMBA_CACHE_DIR"] = str(Path(folder, "another"))
        cold_demo = until_it_ends("demo", "--report", Path(folder, "demo.html"))
        for_help, warm_run = in_turns(ROUNDS, lambda: until_it_ends("--help"), lambda: until_it_ends(*run))
        del os.environ["NUMBA_CACHE_DIR"]
    yield Bound("tapewise --help", for_help, "s", 0.3)
    yield Bound("A warm run of 100 trades, to its exit", warm_run, "s", 2)
    yield Bound("The same run, compiling first", cold_run, "s", 60)
    yield Bound("The demo, compiling the env too", cold_demo, "s", 60)


if __name__ == "__main__":
    shown(results())
