import numpy as np
import pytest

import tapewise as tw
from tapewise.training.learning.recipe import Recipe
from tapewise.training.learning.rounds import Job
from tapewise.training.learning.train import train as train_on_periods
from tapewise.workflows.gate import run_gate

from support.markets import stack

TAPE = tw.synthesize(trades=30_000, seed=1, signal=1.0)
SHORT = tw.synthesize(trades=3_000, seed=1, signal=1.0)


def train(tape, *job):
    return train_on_periods([tape], Job(*job))


def content(bundle, folder):
    bundle.save(folder / "policy")
    return (folder / "policy").read_bytes()


@pytest.mark.parametrize(
    ("flags", "steps"),
    [
        ({}, 60_000),
        ({"history": 3}, 60_000),
        ({"set": {"Hidden": 48, "activation": "Tanh"}}, 100_000),
        ({"learner": "sb3"}, 60_000),
        ({"algorithm": "recurrent-ppo", "set": {"hidden": "16"}}, 24_000),
        ({"algorithm": "sac"}, 15_000),
        ({"algorithm": "dqn"}, 16_000),
    ],
)
def test_each_algorithm_finds_a_planted_signal(flags, steps):
    bundle, facts = train(TAPE, Recipe.checked(flags | {"steps": steps}), stack())
    later = tw.synthesize(trades=20_000, seed=2, signal=1.0)
    assert tw.evaluate(bundle, later).verdict == "edge"
    assert facts["steps"] >= steps


def test_with_no_signal_it_claims_no_edge():
    bundle, _ = train(tw.synthesize(trades=30_000, seed=1), Recipe(steps=60_000), stack())
    assert tw.evaluate(bundle, tw.synthesize(trades=20_000, seed=2)).verdict != "edge"


def test_two_symbols_with_books_train_into_one_bundle_that_passes_the_gate():
    tape = tw.synthesize(trades=8_000, seed=1, signal=1.0, symbols=2, book=True)
    bundle, _ = train(tape, Recipe(steps=48_000), stack())
    evaluation = tw.evaluate(bundle, tape)
    assert set(evaluation.fills["symbol"]) == {"BTCUSDT", "ETHUSDT"}
    assert evaluation.return_pct > 0
    assert run_gate(bundle.stack, bundle.stack, tape, bundle=bundle)["passed"]
    assert run_gate(bundle.stack, bundle.stack, bundle=bundle)["passed"]


@pytest.mark.parametrize(
    ("flags", "steps"),
    [
        ({"history": 2}, 48_000),
        ({"learner": "sb3"}, 48_000),
        ({"algorithm": "recurrent-ppo", "set": {"hidden": "8", "n_envs": 8}}, 1_280),
        ({"algorithm": "sac"}, 3_500),
        ({"algorithm": "dqn"}, 14_000),
    ],
)
def test_an_interrupted_run_ends_with_the_bundle_of_an_unbroken_one(flags, steps, tmp_path):
    def interrupt(done, total):
        if done > 0.75 * total:
            raise KeyboardInterrupt

    recipe, checkpoint = Recipe.checked(flags | {"steps": steps, "seed": 3}), tmp_path / "checkpoint"
    unbroken, expected = train(SHORT, recipe, stack())
    with pytest.raises(KeyboardInterrupt):
        train(SHORT, recipe, stack(), checkpoint, interrupt)
    assert checkpoint.stat().st_size < 5e6  # not the whole of a replay buffer that is mostly empty
    with pytest.raises(ValueError, match="another seed"):
        train(SHORT, recipe.model_copy(update={"seed": 4}), stack(), checkpoint)
    resumed, facts = train(SHORT, recipe, stack(), checkpoint)
    assert facts["resumed_at_step"] > steps / 2
    assert facts["validation"] == expected["validation"]
    assert content(resumed, tmp_path) == content(unbroken, tmp_path)


def test_the_validation_slice_picks_the_round_and_teaches_nothing():
    events = SHORT.events.copy()
    events["price"][2401:] = events["price"][2400]  # nothing to earn, so the later rounds only pay more fees
    events["qty"][2401:] *= 7
    altered = tw.Tape.from_events(events, SHORT.symbols)
    one, other = (train(tape, Recipe(steps=1), stack()) for tape in (SHORT, altered))
    assert all(np.array_equal(array, other[0]._arrays[name]) for name, array in one[0]._arrays.items())

    bundle, facts = train(altered, Recipe(steps=48_000), stack())
    later = altered.slice(int(events["ts_ns"][2400]), None)
    assert tw.evaluate(bundle, later).return_pct == max(facts["validation"]) != facts["validation"][-1]


@pytest.mark.parametrize(
    ("tape", "recipe", "cause"),
    [
        (tw.synthesize(trades=50, seed=0), {}, "too short"),
        (SHORT, {"symbols": ["DOGE"]}, "no trades of 'DOGE'; it has BTCUSDT"),
        (tw.synthesize(trades=500, seed=0, symbols=2), {"algorithm": "dqn"}, "one symbol"),
        (SHORT, {"algorithm": "magic"}, "algorithm"),
        (SHORT, {"algorithm": "sac", "learner": "native"}, "has only ppo"),
        (SHORT, {"learner": "sb3", "history": 2}, "--history needs the native learner"),
        (SHORT, {"algorithm": "dqn", "threads": 2}, "--threads needs the native learner"),
        (SHORT, {"history": 1_000, "set": {"n_steps": 4_000}}, "an update would take 273,"),
        (SHORT, {"set": {"lr": 0.01}}, "did you mean learning_rate"),
        (SHORT, {"set": {"hidden": "8x8"}}, "hidden: give 1 to 8 widths"),
        (SHORT, {"set": {"n_epochs": True}}, "not true or false"),
        (SHORT, {"set": {"gama": 0.9}}, "did you mean gamma"),
        (SHORT, {"set": {"gamma": 2}}, "gamma: Input should be less"),
        (SHORT, {"set": {"buffer_size": 9}}, "ppo has no setting 'buffer_size'"),
        (SHORT, {"set": {"episode_steps": 9_000}}, "half of the decisions"),
        (SHORT, {"decision_interval": "often"}, "duration"),
    ],
)
def test_bad_input_is_named(tape, recipe, cause):
    with pytest.raises(ValueError, match=cause):
        train(tape, Recipe.checked(recipe), stack())
