"""`--set`, `--config`, `--from`, the curves and the warnings."""

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tapewise as tw
from tapewise.training.envs.rebuilding import env_for_bundle
from tapewise.training.evaluation.rollout import roll_out
from tapewise.training.learning.hyperparameters import names_for

from support.in_process import output, refusal, tapewise_json
from support.markets import on_day

FORMULAS = {"flow": 'sum(side * qty, "5s") / sum(qty, "5s")', "move": 'change(mid, "4s")', "held": "position"}


def weights(bundle):
    return bundle._arrays["weight.0"].tobytes()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("controls")
    for day in (1, 2, 3):
        on_day(day).save(folder / f"day{day}")
    flags = {"features": FORMULAS, "history": 2, "set": {"gamma": 0.9, "hidden": "32,32"}, "equity": 20_000}
    tw.train(folder / "day1", steps=40_000, out=folder / "first", **flags)
    return folder


def test_every_hyperparameter_takes_effect_and_is_kept():
    tape, others = on_day(1, 3_000), {"hidden": "8,8", "activation": "tanh", "ent_coef": 0.1}
    usual = tw.train(tape, steps=1_024, set=(small := {"n_envs": 16, "batch_size": 64, "episode_steps": 4}))
    for name in names_for("ppo"):
        own = usual.info()["training"][name]
        value = others.get(name) or type(own)(own / 2)
        changed = tw.train(tape, steps=1_024, set=small | {name: value})
        assert (changed.info()["training"][name], weights(changed) != weights(usual)) == (value, True), name


def test_a_config_file_gives_what_its_flags_do_and_a_flag_outranks_it(folder, tmp_path):
    (folder / "train.toml").write_text(
        'tape = ["day1", "day2"]\nOut = "configured"\nsteps = 1\nseed = 3\n'
        'decision-interval = "1s"\ngamma = 0.8\n'
        "[set]\nhidden = [8, 8]\nn_epochs = 9\n[features]\nheld = 'position'\n"
    )
    result = tapewise_json(
        "train", "--config", folder / "train.toml", "--seed", 0, "--set", "n_epochs=1", cwd=tmp_path
    )
    assert (result["seed"], result["hyperparameters"]["gamma"]) == (0, 0.8)
    settings = {"gamma": 0.8, "hidden": "8,8", "n_epochs": 1}
    flags = {"steps": 1, "decision_interval": "1s", "features": {"held": "position"}, "set": settings}
    tw.train([folder / "day1", folder / "day2"], out=tmp_path / "flagged", **flags)
    tw.train(config=folder / "train.toml", seed=0, set={"n_epochs": 1}, out=tmp_path / "called")
    contents = {
        path.read_bytes() for path in (folder / "configured", tmp_path / "flagged", tmp_path / "called")
    }
    assert len(contents) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gama = 0.9", "unknown key 'gama' (did you mean 'gamma'?)"),
        ("steps = 'many'", "--steps"),
        ("steps = 1.5", "steps"),
        ("[steps]\na = 1", "steps"),
        ("[set]\ngamma = 7", "gamma"),
        ("set = 3", "must be a table"),
        ("steps = ", "not valid UTF-8 TOML"),
    ],
)
def test_a_bad_config_file_is_named(folder, tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    assert cause in refusal(
        "train", "--tape", folder / "day1", "--out", "x", "--config", "bad.toml", cwd=tmp_path
    )


def test_it_goes_on_from_a_bundle_and_adds_up_what_was_seen(folder):
    result = tapewise_json(
        "train", "--from", "first", "--tape", "day3", "--steps", 60_000, "--out", "second", cwd=folder
    )
    first, second = (tw.Bundle.load(folder / name) for name in ("first", "second"))
    tape, split_ns = on_day(3), int(on_day(3).events["ts_ns"][12_000])
    env = env_for_bundle(first, tape.slice(split_ns, None), first.stack(), tape.slice(None, split_ns))
    assert (result["validation_steps"][0], result["hyperparameters"]["gamma"], result["history"]) == (
        0,
        0.9,
        2,
    )
    assert result["validation"][0] == roll_out(env, first).return_pct != result["validation"][-1]
    assert result["validation_return_pct"] == max(result["validation"])
    for key in ("settings", "equity", "activations"):
        assert second.info()[key] == first.info()[key]
    assert second.info()["training"]["tries"] == 20
    shares = [tw.evaluate(second, folder / f"day{day}").evidence["seen_share"] for day in (1, 2, 3)]
    assert shares == [1, 0, 1]
    assert tw.gate(second, folder / "day2")


@pytest.mark.parametrize("flags", [{"learner": "sb3"}, {"algorithm": "dqn"}])
def test_it_goes_on_from_stable_baselines_too(flags):
    first = tw.train(on_day(1, 3_000), steps=1, **flags)
    second = tw.train(on_day(2), from_bundle=first, steps=100_000)
    assert second.info()["activations"] == first.info()["activations"]
    assert tw.evaluate(second, on_day(3)).verdict == "edge"


def test_a_new_position_value_takes_effect(folder):
    second = tw.train(folder / "day2", from_bundle=folder / "first", steps=1, position_value=600)
    [symbol] = second.info()["settings"]["symbols"].values()
    assert symbol["action"]["max_position"] == symbol["observation"]["max_position"] == 0.01


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--features", "indicators"], "--features differs"),
        (["--decision-interval", "5s"], "--decision-interval differs"),
        (["--decide-every", "5"], "--decide-every differs"),
        (["--history", "1"], "--history differs"),
        (["--max-offset-ticks", "0"], "--max-offset-ticks differs"),
        (["--set", "hidden=64,64"], "--set hidden cannot change"),
        (["--learner", "sb3"], "--from needs the native learner"),
    ],
)
def test_what_shapes_the_policy_cannot_change(folder, flags, cause):
    assert cause in refusal("train", "--from", "first", "--tape", "day2", "--out", "x", *flags, cwd=folder)


def bars(start, price):
    closes = price * np.exp(np.random.default_rng(0).normal(0, 0.01, 200).cumsum())
    return pd.DataFrame({"date": pd.date_range(start, periods=200), "tic": "A", "close": closes})


def test_noise_is_refused_for_discrete_actions():
    discrete = tw.train(on_day(1, 3_000), steps=1, algorithm="dqn")
    for data in ({"bars": bars("2020-01-01", 100)}, {"tape": on_day(2), "from_bundle": discrete}):
        with pytest.raises(tw.InputError, match="log_std_init is for continuous actions"):
            tw.train(**data, steps=1, set={"log_std_init": 0})


def test_on_bars_too():
    first = tw.train(bars=bars("2020-01-01", 100), steps=5_000, window_size=5)
    second = tw.train(bars=bars("2022-01-01", 100), steps=5_000, from_bundle=first)
    assert (second.info()["bars"], len(second.info()["tape"]["periods"])) == (first.info()["bars"], 2)


def test_the_curves_reach_tensorboard_the_terminal_and_the_report(folder):
    flags = "train", "--tape", "day1", "--steps", 40_000, "--out", "curved", "--tensorboard", "logs"
    printed, _ = output(*flags, cwd=folder)
    facts = tw.Bundle.load(folder / "curved").info()["training"]
    events = EventAccumulator(str(folder / "logs")).Reload()
    logged = events.Scalars("validation/return_pct")
    assert [point.step for point in logged] == facts["validation_steps"]
    assert [point.value for point in logged] == pytest.approx(facts["validation"])
    assert len(events.Scalars("train/mean_reward")) == 10
    [kept] = [line for line in printed.splitlines() if line.endswith(" kept")]
    assert kept.split()[:2] == [f"{facts['selected_at_step']:,}", f"{max(facts['validation']):+.2f}%"]
    chart = tw.evaluate(folder / "curved", folder / "day2").charts["Return during training"]
    assert list(chart.data[0].y) == facts["validation"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (
            {"equity": 2},
            "cannot trade BTCUSDT: its smallest order is worth 60.00, and an account of 2.00 can hold 40",
        ),
        ({"position_value": 1}, "one lot of BTCUSDT is worth 60.00, so no position can be as small as 1.00"),
        (
            {"tape": lambda: on_day(1, symbols=2).select(2), "position_value": 5},
            "venue's smallest order 20.00",
        ),
        (
            {"tape": None, "bars": bars("2020-01-01", 60_000), "equity": 10_000},
            "cannot trade A: on bars it buys whole",
        ),
    ],
)
def test_it_warns_before_training_of_what_cannot_trade(flags, cause):
    def no_further(done, total):
        raise KeyboardInterrupt

    flags = {"tape": on_day(1, 3_000)} | {
        name: own() if callable(own) else own for name, own in flags.items()
    }
    with pytest.warns(RuntimeWarning, match=cause), pytest.raises(KeyboardInterrupt):
        tw.train(progress=no_further, **flags)


def test_it_warns_after_training_of_a_policy_that_never_traded(folder):
    _, said = output("train", "--tape", "day1", "--steps", 1, "--equity", 2, "--out", "idle", cwd=folder)
    assert "warning: the policy never traded on the validation data" in said
