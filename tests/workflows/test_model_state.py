"""A model's memory belongs to one run, and outlives a restart."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.wrappers import FrameStackObservation
from sb3_contrib import RecurrentPPO

import tapewise as tw
from tapewise.rl_env import make_bundle, policy_from_env
from tapewise.service.persistence.codec import pack, unpack
from tapewise.strategies.bundles.storage import load_arrays, save_arrays
from tapewise.strategies.handover import inherit_all
from tapewise.training.evaluation.rollout import roll_out
from tapewise.workflows.gate import run_gate
from tapewise.workflows.live_gate import run_live_gate

from support.daemon import started
from support.forks import tapewise_json
from support.markets import SECOND, Script, fills_of, paper, stack
from support.models import TAPE, fills_in_env, fills_on_paper, lively, new_env, stacked_and_recurrent

pytestmark = pytest.mark.usefixtures("one_thread")
RULES = {"tick_size": 0.1, "lot_size": 0.001}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    module, env = stacked_and_recurrent()
    path = tmp_path_factory.mktemp("state") / "bundle"
    make_bundle(module, env).save(path)
    return tw.Bundle.load(path), path, fills_in_env(module, env, env.unwrapped)


def test_evaluation_and_both_gates_agree_with_the_module(made):
    bundle, _, fills = made
    env = new_env(features="stationary")
    for _ in range(2):
        roll_out(env, bundle)
        assert fills_of(env) == fills
    on_paper = run_gate(stack, stack, TAPE, bundle=bundle)
    assert (on_paper["passed"], on_paper["fills"]) == (True, len(fills))
    assert run_live_gate(stack, tw.synthesize(trades=200, seed=1, signal=1.0), bundle=bundle)["passed"]


def test_two_policies_of_one_bundle_share_nothing(made):
    bundle, _, fills = made
    runs = [paper(bundle.policy(), stack(), **RULES) for _ in range(2)]
    for events in np.array_split(TAPE.events, 30):
        for runner, _ in runs:
            runner.replay(events)
    assert [broker.fills_list() for _, broker in runs] == [fills, fills]


def test_predict_does_not_let_the_state_be_forgotten(made):
    bundle, observation = made[0], np.ones(35, np.float32)
    with pytest.raises(tw.InputError, match="start with state = None"):
        bundle.predict(observation)
    first, state = bundle.predict(observation, state=None)
    second, again = (bundle.predict(observation, state=state)[0].tolist() for _ in range(2))
    assert first.tolist() != second == again


@pytest.mark.parametrize("kind", ["bundle", "model"])
def test_the_state_goes_through_a_checkpoint_and_an_older_one_starts_it_afresh(made, kind):
    env = FrameStackObservation(new_env(features="stationary"), 2)
    model = lively(RecurrentPPO("MlpLstmPolicy", env, policy_kwargs={"lstm_hidden_size": 8}, seed=0))

    def new_policy():
        return made[0].policy() if kind == "bundle" else policy_from_env(model, env)

    def fills(keeps_model):
        runner, broker = paper(policy := new_policy(), stack(), **RULES)
        runner.replay(TAPE.events[:400])
        saved = unpack(pack(policy.get_state()))
        policy.set_state({key: saved[key] for key in ("market", "builders")})
        if keeps_model:
            policy.set_state(saved)
        runner.replay(TAPE.events[400:])
        return broker.fills_list()

    assert fills(keeps_model=True) == fills_on_paper(new_policy()) != fills(keeps_model=False)


def test_while_trading_is_held_the_memory_follows_the_market():
    model = Script([])
    policy = policy_from_env(model, FrameStackObservation(new_env(), 2))
    runner, _ = paper(policy, stack(), **RULES)
    for start, is_held in enumerate([True, False, True, False]):
        policy._hosted().is_held = is_held
        runner.replay(TAPE.events[30 * start : 30 * start + 30])
    assert len(model.seen) == 30  # it starts at the first decision that may trade
    assert np.array_equal([each[0] for each in model.seen[1:]], [each[1] for each in model.seen[:-1]])


def test_a_swap_and_a_kill_change_no_fill(made, tmp_path):
    TAPE.save(tmp_path / "tape")
    flags = "run", "--tape", "tape", "--policy", made[1]
    unbroken, speed = tapewise_json(*flags, cwd=tmp_path), np.ptp(TAPE.events["ts_ns"]) / SECOND / 60
    with started(tmp_path, *flags, "--state", "state", "--speed", speed) as daemon:
        daemon.status_when(lambda status: status.get("fills", 0) > 3)
        assert daemon.control("swap", made[1].read_bytes())[0] == 200
    resumed = tapewise_json(*flags, "--state", "state", cwd=tmp_path)
    assert 0 < resumed["resumed_at_trade"] < 800
    assert (resumed["fills"], resumed["fills_digest"]) == (len(made[2]), unbroken["fills_digest"])


def test_a_swap_hands_the_memory_on_to_the_same_network_alone(made):
    module, env = stacked_and_recurrent()
    with torch.no_grad():
        module.head.bias += 0.1
    runner, _ = paper(old := made[0].policy(), stack(), **RULES)
    runner.replay(TAPE.events[:100])
    for bundle, state in [
        (tw.Bundle.load(made[1]), old.get_state()["model"]),
        (make_bundle(module, env), None),
    ]:
        runner, _ = paper(new := bundle.policy(), stack(), **RULES)
        assert inherit_all(old._hosted(), new._hosted())
        np.testing.assert_equal(new.get_state().get("model"), state)


def test_it_runs_without_torch(made):
    program = "import sys, tapewise; tapewise.Bundle.load(sys.argv[1]).policy(); exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program, made[1]], check=False).returncode == 0


@pytest.mark.parametrize(
    ("name", "cause"),
    [("state_weight.1", "layer 1"), ("state_bias.1", "layer 1"), ("stack.0", "frame stack")],
)
def test_arrays_that_do_not_fit_are_refused(made, name, cause, tmp_path):
    header, arrays = load_arrays(made[1], "bundle", 4)
    save_arrays(tmp_path / "bundle", "bundle", header, arrays | {name: arrays[name][..., :-1]})
    with pytest.raises(tw.InputError, match=cause):
        tw.Bundle.load(tmp_path / "bundle")


def test_a_released_bundle_is_saved_in_the_new_format(tmp_path):
    released = tw.Bundle.load(Path(__file__).parents[1] / "released/files/trades.bundle")
    released.save(tmp_path / "bundle")
    assert tw.Bundle.load(tmp_path / "bundle").info() == released.info() | {"format": 4} != released.info()
