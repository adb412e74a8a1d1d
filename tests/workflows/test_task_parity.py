"""Every task, and decisions on book updates, give the same fills in the env, on paper and live."""

import warnings

import pytest

import tapewise as tw

from support.markets import stack
from support.parity import generate
from support.tasks import erratic

TASKS = {
    "position": {},
    "quote": {"task": "quote", "quote_size": 0.5, "requote_ticks": 1, "max_price_offset_ticks": 1},
    "execute": {"task": "execute", "quantity": 1, "within": "5s", "max_position": None},
}
FORMULAS = {"move": "change(mid, 3)", "held": "ema(position, 3)", "queue": "queue_ahead"}


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("task", TASKS)
def test_on_generated_markets(task, seed):
    case = generate(seed, liquidates=False)
    options = case.env_options() | TASKS[task] | {"decide_on": "any"}
    if task == "execute":
        options = {name: own for name, own in options.items() if name != "tapes"} | {"tape": case.tape}
    if seed % 3 == 0:
        options["features"] = FORMULAS
    with warnings.catch_warnings(action="ignore"):  # some have no book
        bundles = (erratic(case.stack(), seed + 100 * turn, **options) for turn in range(3))
        trading = (own for own in bundles if len(tw.evaluate(own, case.tape, allow_mismatch=True).fills))
        bundle = next(trading if task == "quote" else bundles)  # a quoter may keep too far out to fill
        result = tw.gate(bundle, case.tape, allow_mismatch=True)
    assert result.runs[0]["faults"] == []


@pytest.mark.parametrize("task", ["quote", "execute"])
def test_live(task):
    tape = tw.synthesize(trades=300, seed=3, book=True)
    sizes = {"quote_size": 0.01} if task == "quote" else {"quantity": 0.02, "within": "8s"}
    options = {"tick_size": 0.1, "lot_size": 0.001, "min_notional": 50, "max_price_offset_ticks": 6}
    options |= {"features": "stationary", "decide_on": "any", "decision_interval": "300ms"}
    result = tw.gate(erratic(stack(), tape=tape, task=task, **sizes, **options), tape, live=True)
    assert (result.passed, result.live_decay) == (True, 0)
    assert result.live_fills > 20
