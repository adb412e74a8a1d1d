"""Where a tape is cut into batches must change nothing, and its length must cost no memory."""

import tracemalloc

import numpy as np
import pytest

import tapewise as tw
from tapewise.replay import arrays
from tapewise.replay.shared_pass import in_one_pass
from tapewise.rl_env import ObservationBuilder
from tapewise.training.envs.streamed import StreamedEnv
from tapewise.training.evaluation.rollout import roll_out

from support.bundles import flow_follower
from support.parity import generate

FORMULAS = {"move": 'change(mid, "1s")', "flow": "sum(side * qty, 5)", "inventory": "position"}


class Counting(ObservationBuilder):
    trades = updates = 0

    def on_trade(self, *trade):
        super().on_trade(*trade)
        self.trades += 1

    def on_book_update(self, bids, asks, ts_ns):
        self.updates += len(bids)

    def build(self):
        return np.append(super().build(), [self.trades, self.updates])


class ByObservation:
    def __init__(self, actions):
        self._actions = actions

    def predict(self, observation, deterministic=True):
        values = np.concatenate(list(observation.values())) if isinstance(observation, dict) else observation
        return self._actions[int(np.abs(values).sum() * 1e3) % len(self._actions)], None


@pytest.mark.parametrize("seed", range(24))
def test_an_env_in_windows_is_the_env_on_the_whole_tape(seed, monkeypatch):
    monkeypatch.setattr(arrays, "BATCH_ROWS", 1 + seed % 7 * 3)
    case = generate(seed)

    def options():
        builder = {"observation_builder": Counting(tick_size=0.5)}
        return [{}, {"features": FORMULAS}, builder][seed % 3]

    streamed = StreamedEnv.from_venue_stack(case.stack(), **case.env_options() | options())
    whole, parts = (roll_out(env, ByObservation(case.actions)) for env in (case.env(**options()), streamed))
    assert parts.steps.read().tobytes() == whole.steps.read().tobytes()
    assert parts.fills.read().tobytes() == whole.fills.read().tobytes()


def test_the_figures_and_the_gate_do_not_depend_on_the_batches(monkeypatch):
    tape = tw.Tape.from_events(tw.synthesize(trades=1_500, seed=2, signal=1.0, book=True).events)
    bundle = flow_follower(tw.synthesize(trades=200, seed=9, book=True))
    whole, gated = tw.evaluate(bundle, tape).to_dict(), tw.gate(bundle, tape).to_dict()
    monkeypatch.setattr(arrays, "BATCH_ROWS", 97)
    assert (tw.evaluate(bundle, tape).to_dict(), tw.gate(bundle, tape).to_dict()) == (whole, gated)


@pytest.mark.parametrize("job", [tw.evaluate, tw.gate])
def test_a_tape_is_never_held_whole(job, tmp_path):
    bundle, peaks = flow_follower(decision_interval="5m"), []
    job(bundle, tw.synthesize(trades=5_000, seed=2))
    for trades in (300_000, 1_500_000):  # 58 MB of events apart
        tape = tw.synthesize(trades=trades, seed=2).save(tmp_path / str(trades))
        tracemalloc.start()
        try:
            job(bundle, tape)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[1] - peaks[0] < 29e6


def test_a_job_that_ends_or_fails_early_holds_up_no_other():
    tape = tw.synthesize(trades=300_000, seed=1)

    def count(own):
        return sum(map(len, own.batches()))

    assert in_one_pass(tape, [lambda own: "at once", count]) == ["at once", 300_000]
    with pytest.raises(ZeroDivisionError):
        in_one_pass(tape, [count, lambda own: len(next(own.batches())) / 0])


def test_damage_halfway_ends_every_job_with_its_message(tmp_path):
    tw.synthesize(trades=100_000, seed=1).save(tmp_path / "tape")
    tape, [segment] = tw.Tape.open(tmp_path / "tape"), (tmp_path / "tape").glob("*.floxlog")
    assert tape._survey.traded == [1]
    with segment.open("r+b") as file:
        file.seek(3_000_000)
        file.write(b"damage")
    with pytest.raises(tw.InputError, match="is damaged"):
        in_one_pass(tape, [lambda own: sum(map(len, own.batches()))] * 2)
