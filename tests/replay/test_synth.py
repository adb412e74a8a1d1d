import numpy as np
import pytest

from tapewise.replay.arrays import check_events
from tapewise.replay.synth import synthesize
from tapewise.venue.errors import InputError
from tapewise.venue.events import Kind

from support.tapes import books


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


def returns_and_flow(signal, seconds):
    """For each period: the log return, and the takers' net buys."""
    trades = synthesize(trades=200_000, seed=2, signal=signal).trades
    period = (trades["ts_ns"] - trades["ts_ns"][0]) // (seconds * 10**9)
    last = np.searchsorted(period, np.arange(period[-1] + 1), side="right") - 1
    return np.diff(np.log(trades["price"][last])), np.bincount(period, 1 - 2.0 * trades["side"])[1:]


def test_the_seed_alone_decides_the_tape():
    one, same, other = (synthesize(trades=500, seed=seed).events for seed in (1, 1, 2))
    assert np.array_equal(one, same)
    assert not np.array_equal(one["price"], other["price"])


def test_symbols_are_named_and_on_their_grids():
    tape = synthesize(trades=10_001, seed=0, symbols=3)
    trades = tape.trades
    assert len(trades) == 10_001
    assert [symbol.name for symbol in tape.symbols.values()] == ["BTCUSDT", "ETHUSDT", "SOLUSDT"]
    assert (np.diff(trades["ts_ns"]) >= 0).all()
    assert not (trades["ts_ns"] % 10**6).any()
    for symbol_id, symbol in tape.symbols.items():
        own = trades[trades["symbol_id"] == symbol_id]
        assert np.gcd.reduce(own["price"]) == round(symbol.tick_size * 1e8)
        assert np.gcd.reduce(own["qty"]) == round(symbol.lot_size * 1e8)


def test_there_is_a_spread_and_there_are_bursts():
    trades = synthesize(trades=50_000, seed=0).trades
    turn, move = np.diff(trades["side"].astype(int)), np.diff(trades["price"])
    assert np.median(move[turn == -1]) > 0 > np.median(move[turn == 1])
    gaps = np.diff(trades["ts_ns"])
    assert 0.4 < (gaps == 0).mean() < 0.6
    assert gaps[gaps > 0].std() > 1.3 * gaps[gaps > 0].mean()  # evenly random arrivals would give 1


def test_volatility_clusters():
    size = np.abs(returns_and_flow(0, 5)[0])
    assert correlation(size[1:], size[:-1]) > 0.1


def test_past_trades_predict_returns_only_with_a_signal():
    returns, flow = returns_and_flow(0, 5)
    assert abs(correlation(flow[:-1], returns[1:])) < 0.04
    assert abs(correlation(returns[:-1], returns[1:])) < 0.04
    returns, flow = returns_and_flow(1, 5)
    assert correlation(flow[:-1], returns[1:]) > 0.3
    assert (np.sign(flow[:-1]) * returns[1:]).mean() > 4e-4


def test_the_signal_nets_to_nothing_and_flips_hundreds_of_times():
    signal = returns_and_flow(1, 5)[0] - returns_and_flow(0, 5)[0]
    assert abs(signal.sum()) < 0.01 * np.abs(signal).sum()
    assert np.count_nonzero(np.diff(signal > 0)) > 500


def test_the_book_is_never_crossed_and_holds_what_is_traded():
    tape = synthesize(trades=4_000, seed=4, book=True)
    check_events(tape.events)
    assert np.array_equal(tape.trades, synthesize(trades=4_000, seed=4).trades)
    history = [(row["ts_ns"], dict(bids), dict(asks)) for row, (bids, asks) in books(tape.events)]
    assert all(max(bids) < min(asks) for _, bids, asks in history)
    before = np.searchsorted([entry[0] for entry in history], tape.trades["ts_ns"]) - 1
    for at, (price, qty, side) in zip(before, tape.trades[["price", "qty", "side"]].tolist(), strict=True):
        assert history[at][2 - side][price / 1e8] >= qty / 1e8
    assert tape.events["kind"][0] == Kind.CLEAR


@pytest.mark.parametrize(
    "bad", [{"trades": 0}, {"seed": -1}, {"seed": 1.5}, {"seed": None}, {"signal": np.nan}, {"symbols": 9}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        synthesize(**{"trades": 10, "seed": 0} | bad)
