"""Our own PPO beside Stable-Baselines3's: python benchmarks/training_speed.py

The run on a recorded book needs TAPEWISE_SAMPLE_DATA.
"""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from race import Result, in_turns, shown

import tapewise as tw
from tapewise.jobs.training import training_of

RECORDING = "market/books/binance_ws/btcusdt_20240808.gz"
SEEDS = range(21, 26)  # none of them was used to choose the defaults
STEPS = 100_000, 150_000, 200_000, 250_000, 300_000, 400_000, 500_000, 700_000, 1_000_000
SHARE = 0.95


def trained(tape: tw.Tape, clock: Callable[[], float] = time.process_time, **flags: Any) -> tuple[Any, ...]:
    """The bundle, the time of the whole job, and its figures."""
    began = clock()
    bundle, figures = training_of({"tape": tape} | flags, lambda done, total: None, print)
    return bundle, clock() - began, figures


def results() -> Iterator[Result]:
    warnings.simplefilter("ignore")
    tapes = {
        s: tw.synthesize(trades=500_000, seed=s, signal=0.3) for seed in SEEDS for s in (seed, seed + 100)
    }
    assert all(len(tape.events) for tape in tapes.values())  # so that no run waits for its tape to be made
    first = tapes[SEEDS[0]]
    for learner in ("native", "sb3"):  # this compiles and imports
        trained(first, learner=learner, steps=1)

    def mean_return_and_time(**flags: Any) -> tuple[float, float]:
        runs = {seed: trained(tapes[seed], seed=seed, **flags) for seed in SEEDS}
        returns = [tw.evaluate(run[0], tapes[seed + 100]).return_pct for seed, run in runs.items()]
        print(f"  {flags}: {fmean(returns):+.1f}%, from", *(f"{each:+.1f}" for each in returns), flush=True)
        return fmean(returns), fmean(run[1] for run in runs.values())

    reference, theirs = mean_return_and_time(learner="sb3", steps=1_000_000)
    ours = next(
        (
            took
            for steps in STEPS
            for got, took in [mean_return_and_time(steps=steps)]
            if got >= SHARE * reference
        ),
        1e9,
    )
    yield Result("Training to 95% of its return", ours, theirs, "s", "Stable-Baselines3", 6)
    yield Result("Training for a million steps", mean_return_and_time()[1], theirs, "s", "Stable-Baselines3")

    def wall_time(**flags: Any) -> float:
        return float(trained(first, time.perf_counter, **flags)[1])

    for work, own, aim in (("on two threads", {}, 1.6), ("the same, 128 wide", {"hidden": "128,128"}, None)):
        one, two = in_turns(3, *(partial(wall_time, threads=count, set=own) for count in (1, 2)))
        yield Result(f"Training, {work}", two, one, "s", "one thread", aim)

    if not os.environ.get("TAPEWISE_SAMPLE_DATA"):
        print(f"Training on a book: skipped. Set TAPEWISE_SAMPLE_DATA to the folder that holds {RECORDING}")
        return
    book = tw.Tape.open(Path(os.environ["TAPEWISE_SAMPLE_DATA"], RECORDING))

    def rate(tape: tw.Tape, **flags: Any) -> float:
        figures = trained(tape, **flags)[2]
        return float(figures["steps"] / figures["cpu_seconds"])

    rates = in_turns(3, lambda: rate(book), lambda: rate(first, learner="sb3", steps=500_000))
    yield Result("Training on a recorded book", *rates, "steps/s", "its rate on trades", 2)


if __name__ == "__main__":
    shown(results())
