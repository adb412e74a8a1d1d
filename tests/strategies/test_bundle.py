import json
import math
import pickle

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import tapewise as tw
from tapewise.rl_env import ObservationBuilder
from tapewise.strategies.bundles.fitting import fit_to_tape
from tapewise.strategies.bundles.kernels import tanh
from tapewise.strategies.bundles.storage import load_arrays, save_arrays

from support.bundles import flow_follower
from support.markets import paper, stack

TAPE = tw.synthesize(trades=2000, seed=1, signal=1.0)


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "good"
    flow_follower(venue=stack(500.0, latency_ms={"median": 9, "p99": 30})).save(path)
    return path.read_bytes()


@pytest.fixture
def path(content, tmp_path):
    (tmp_path / "policy").write_bytes(content)
    return tmp_path / "policy"


def rewrite(path, change):
    """With a valid checksum, as another program or version would write it."""
    header, arrays = load_arrays(path, "bundle", 4)
    change(header, arrays)
    save_arrays(path, "bundle", header, arrays)


def no_checks(arrays):
    return {name: arrays[name][:0] for name in ("check.inputs", "check.outputs")}


def test_it_keeps_settings_venue_and_provenance(path):
    bundle = tw.Bundle.load(path)
    info, trained_on = bundle.info(), tw.synthesize(trades=200, seed=9).info()
    assert info["settings"]["decision_interval_ns"] == 2 * 10**9
    assert info["settings"]["symbols"]["1"]["action"]["lot_size"] == 0.001
    assert (info["tape"]["first_ts_ns"], info["tape"]["last_ts_ns"]) == (
        trained_on["first_ts_ns"],
        trained_on["last_ts_ns"],
    )
    assert info["tape"]["fingerprint"] != flow_follower(TAPE).info()["tape"]["fingerprint"]
    assert (bundle.stack().account().equity(), bundle.stack().profile.latency_ms.p99) == (500, 30)
    bundle.save(path.with_name("again"))
    assert path.with_name("again").read_bytes() == path.read_bytes()


def test_any_cut_or_flipped_byte_is_refused(path, content):
    rng = np.random.default_rng(0)
    for place in [0, 7, 8, len(content) - 1, *rng.integers(len(content), size=200)]:
        for damaged in (
            content[:place],
            content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :],
        ):
            path.write_bytes(damaged)
            with pytest.raises(tw.InputError, match=r"damaged|upgrade"):
                tw.Bundle.load(path)


def test_an_edited_setting_is_refused(path, content):
    path.write_bytes(content.replace(b"0.04", b"4.00"))
    with pytest.raises(ValueError, match="altered"):
        tw.Bundle.load(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda header, arrays: header.update(format=5), "format 5.*upgrade"),
        (lambda header, arrays: header.pop("venue"), "venue"),
        (
            lambda header, arrays: arrays.update({"bias.0": arrays["bias.0"] + 0.01}),
            "does not give here the actions",
        ),
        (lambda header, arrays: arrays.update({"weight.0": arrays["weight.0"][:, :5]}), "layer 0"),
        (lambda header, arrays: arrays.update(outputs=arrays["outputs"][:2]), "2 outputs"),
        (lambda header, arrays: arrays.update(inputs=arrays["inputs"][:, :1]), "damaged"),
        (lambda header, arrays: arrays.pop("weight.0"), "damaged"),
        (lambda header, arrays: arrays.update(no_checks(arrays)), "no recorded actions"),
        (
            lambda header, arrays: arrays.update(no_checks(arrays) | {"bias.0": arrays["bias.0"] * np.nan}),
            "bias.0 of its network is not all numbers",
        ),
    ],
)
def test_a_bundle_that_is_whole_but_wrong_is_refused(path, change, cause):
    rewrite(path, change)
    with pytest.raises(ValueError, match=cause):
        tw.Bundle.load(path)


def test_other_files_are_neither_loaded_nor_replaced(tmp_path):
    for name, content in (
        ("model.pkl", pickle.dumps({})),
        ("weights", safetensors.numpy.save({"a": np.ones(1)})),
    ):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ValueError, match="not a tapewise bundle"):
            tw.Bundle.load(tmp_path / name)
        with pytest.raises(ValueError, match="not a bundle"):
            flow_follower().save(tmp_path / name)
        assert (tmp_path / name).read_bytes() == content
    with pytest.raises(ValueError, match="no bundle at"):
        tw.Bundle.load(tmp_path)


def test_any_safetensors_reader_opens_it(path):
    with safetensors.safe_open(path, "numpy") as file:
        assert json.loads(file.metadata()["tapewise.bundle"])["format"] == 4


def test_a_builder_of_ones_own_must_be_given_again(tmp_path):
    class Mine(ObservationBuilder):
        pass

    flow_follower(observation_builder=Mine(features="stationary")).save(tmp_path / "policy")
    with pytest.raises(ValueError, match=r"builder Mine: pass --builder .* or load it with"):
        tw.Bundle.load(tmp_path / "policy")
    assert tw.Bundle.load(
        tmp_path / "policy", observation_builder=Mine(features="stationary")
    ).policy().symbols == [1]


def test_it_trades_under_another_symbol_id():
    fills = []
    for symbol_id in (1, 2):
        events = TAPE.events.copy()
        events["symbol_id"] = symbol_id
        runner, broker = paper(flow_follower().policy(symbol_id), symbols=2, tick_size=0.1, lot_size=0.001)
        runner.replay(events)
        fills.append([fill | {"symbol": 1} for fill in broker.fills_list()])
    assert fills[0] == fills[1] != []


def test_a_wrong_observation_is_refused_and_a_nan_stays_a_nan():
    bundle = flow_follower()
    with pytest.raises(ValueError, match=r"shape \(35,\), not \(3,\)"):
        bundle.predict([1, 2, 3])
    assert np.isnan(bundle.predict(np.full(35, np.nan))[0]).all()


def test_tanh():
    assert max(abs(tanh(x) - math.tanh(x)) for x in np.linspace(-30, 30, 6001)) < 1e-8


def like(name="BTCUSDT", tick=0.1, lot=0.001, prints="raw"):
    return tw.Tape.from_events(TAPE.events, [tw.TapeSymbol(1, name, tick, lot)], prints=prints)


@pytest.mark.parametrize("tape", [like(name="btc/usdt:USDT"), like(name=None, prints=None), like(lot=0.0001)])
def test_what_is_the_same_or_unknown_fits(tape):
    assert fit_to_tape(flow_follower(), tape, stack().profile).symbol_ids == [1]


@pytest.mark.parametrize(
    ("tape", "venue", "difference"),
    [
        (like(tick=0.01), stack(), "tick size 0.01 differs from the bundle's 0.1"),
        (like(lot=0.01), stack(), "lot size 0.01 differs"),
        (like(name="ETHUSDT"), stack(), "the symbol is ETHUSDT"),
        (like(prints="aggregated"), stack(), "the prints are aggregated"),
        (like(), stack(latency_ms=50), "latency_ms is 50.0, not 5.0"),
    ],
)
def test_a_difference_is_named(tape, venue, difference):
    with pytest.raises(ValueError, match=difference):
        fit_to_tape(flow_follower(), tape, venue.profile)
    with pytest.warns(RuntimeWarning, match=difference):
        fit_to_tape(flow_follower(), tape, venue.profile, allow_mismatch=True)


def test_a_missing_book_is_a_difference_and_symbols_are_found_by_name():
    with pytest.raises(ValueError, match="no order book"):
        fit_to_tape(flow_follower(tw.synthesize(trades=50, seed=0, book=True)), TAPE)
    pair = tw.synthesize(trades=50, seed=0, symbols=2)
    ether = flow_follower(pair.select(2), tick_size=0.01)
    assert (ether.symbol_ids, fit_to_tape(ether, pair).symbol_ids) == ([1], [2])
