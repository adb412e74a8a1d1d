"""Training on more data than fits in memory, and on several tapes."""

import numpy as np
import pytest

import tapewise as tw
from tapewise.replay import arrays, blocks
from tapewise.replay.periods import end_to_end, periods_of
from tapewise.rl_env import FloxTradingEnv
from tapewise.training.envs import sampled
from tapewise.training.envs.events import trade_places
from tapewise.training.envs.starts import Start

from support.markets import SECOND, on_day, stack

DAY = 86_400 * SECOND
FORMULAS = {"trend": 'log(mid / ema(mid, "60s"))', "flow": 'sum(side * qty, "5s")', "held": "position"}


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(sampled, "WINDOW_BYTES", 1 << 20)
    monkeypatch.setattr(blocks, "BYTES_IN_MEMORY", 1 << 16)
    monkeypatch.setattr(arrays, "BATCH_ROWS", 1_000)


def span_of(tape):
    return tape.trades["ts_ns"][[0, -1]].tolist()


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize("book", [False, True])
@pytest.mark.parametrize("features", ["stationary", FORMULAS])
def test_an_episode_of_any_window_is_one_of_the_whole_tape(features, book):
    periods, rng = (
        [on_day(day, 4_000 if book else 20_000, book=book) for day in (1, 3)],
        np.random.default_rng(0),
    )
    options = {"features": features, "decision_interval": "2s", "max_position": 0.04, "tick_size": 0.1}
    options |= {"episode_steps": 12, "max_price_offset_ticks": 3, "n_open_slots": 2}
    env = sampled.SampledEnv(stack(), 6, tape=end_to_end(periods), **options)
    for period in periods:
        env.add(period)
    singles = [FloxTradingEnv(venue_stack=stack(), tape=period, **options) for period in periods]
    windows, starts = env.windows(0), []
    assert len(windows) > 2
    for seed, window in enumerate(windows):
        env.load(window)
        first, actions = env._reset_all(seed), rng.uniform((-1, -3, 0), (1, 3, 2), (12, 6, 3))
        trades = [env._feed.events[episode.start] for episode in env._episodes]
        lasts = [env._feed.events[episode.end - 1] for episode in env._episodes]
        steps = [first, *(env._step_all(own)[0] for own in actions)]
        for index, trade in enumerate(trades):
            single = singles[int(trade["ts_ns"] > span_of(periods[0])[1])]
            places = trade_places(single._feed.events, [1])
            start = int(places[single._feed.events["id"][places] == trade["id"]][0])
            single._restart(
                Start(
                    single._starts.memory_before(start), start, np.searchsorted(single._table.places, start)
                )
            )
            single._has_reset = single._is_running = True
            ends = [step.results["truncated"][index] for step in steps].index(True)
            ends -= steps[ends].info(index)["ts_ns"] == lasts[index]["ts_ns"]  # its span ended mid-step
            seen = [(single._observation(), single._last_info)]
            seen += [single.step(action)[::4] for action in actions[:ends, index]]
            np.testing.assert_equal([(s.observation(index), s.info(index)) for s in steps[: ends + 1]], seen)
            starts.append(trade["ts_ns"])
    assert {ts_ns // DAY for ts_ns in starts} == {span_of(period)[0] // DAY for period in periods}


@pytest.mark.usefixtures("little_memory")
def test_a_run_meets_every_span_and_resumes_exactly(monkeypatch, tmp_path):
    tape, loaded, load = on_day(1, 200_000).save(tmp_path / "tape"), set(), sampled.SampledEnv.load

    def noting(env, window):
        load(env, window)
        loaded.update(env._feed.events["id"].tolist())
        assert env._feed.events.nbytes < sampled.WINDOW_BYTES

    def interrupt(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(sampled.SampledEnv, "load", noting)
    flags = {"steps": 100_000, "set": {"n_envs": 64, "n_steps": 32, "episode_steps": 32}}
    bundle = tw.train(tape, out=tmp_path / "unbroken", **flags)
    assert loaded == set(tape.events["id"][:160_000].tolist())
    assert tw.evaluate(bundle, on_day(2, 20_000)).verdict == "edge"
    with pytest.raises(KeyboardInterrupt):
        tw.train(tape, out=tmp_path / "broken", progress=interrupt, **flags)
    tw.train(tape, out=tmp_path / "broken", **flags)
    assert (tmp_path / "broken").read_bytes() == (tmp_path / "unbroken").read_bytes()


@pytest.mark.usefixtures("little_memory")
def test_periods_of_unlike_lengths_fill_no_window_by_much_more_than_its_share():
    periods = [on_day(day, 9_000 if day % 3 else 300) for day in range(12)]
    options = {"decision_interval": "2s", "episode_steps": 8, "tick_size": 0.1}
    env = sampled.SampledEnv(stack(), 2, tape=end_to_end(periods), **options)
    for period in periods:
        env.add(period)
    for seed in range(20):
        assert max(sum(span.size for span in window) for window in env.windows(seed)) < 1.1


def test_the_gaps_between_tapes_stay_unseen():
    tapes = [on_day(day, 15_000) for day in (5, 1, 3)]
    bundle = tw.train(tapes, steps=100_000, features=FORMULAS)
    assert bundle.info()["tape"]["periods"] == sorted(map(span_of, tapes))
    assert tw.evaluate(bundle, on_day(2, 60_000)).verdict == "edge"
    assert tw.evaluate(bundle, tapes[2]).evidence["seen_share"] == 1


def test_tapes_that_follow_on_train_as_one_whatever_their_order_and_ids():
    whole = tw.synthesize(trades=6_000, seed=1, signal=1.0, symbols=2)
    middle = int(whole.events["ts_ns"][3_000])
    events, funding = whole.slice(middle, None).events.copy(), whole.slice(middle, None).funding.copy()
    events["symbol_id"], funding["symbol_id"] = 3 - events["symbol_id"], 3 - funding["symbol_id"]
    swapped = [
        tw.TapeSymbol(3 - i, s.name.lower(), s.tick_size, s.lot_size) for i, s in whole.symbols.items()
    ]
    parts = [tw.Tape.from_events(events, swapped, funding, whole.prints), whole.slice(None, middle)]
    one, other = (tw.train(data, steps=10_000, features=FORMULAS) for data in (whole, parts))
    np.testing.assert_equal(other._arrays, one._arrays)
    assert "periods" not in other.info()["tape"]


def test_a_tape_that_is_too_short_for_the_formulas_is_left_out_by_name():
    with pytest.warns(RuntimeWarning, match="the data from 2026-01-03 .* is left out: .*trend"):
        tw.train([on_day(1, 6_000), on_day(2, 50), on_day(3, 6_000)], steps=1, features=FORMULAS)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: on_day(1), "a and b overlap from 2026-01-02"),
        (lambda: on_day(2, 500, book=True), "only one has an order book"),
        (lambda: on_day(2, symbols=2), "a has the symbols BTCUSDT, but b has BTCUSDT, ETHUSDT"),
        (lambda: on_day(2).slice(0, 1), "b has no trades"),
    ],
)
def test_tapes_that_do_not_go_together_are_named(other, cause):
    with pytest.raises(tw.InputError, match=cause):
        periods_of([("a", on_day(1)), ("b", other())])
