"""Presets, and profiles that users write."""

import re

import pytest

from tapewise.venue.errors import InputError
from tapewise.venue.messages import REASON_NAMES
from tapewise.venue.profile import load_profile
from tapewise.venue.stack import VenueStack

from support.manual import blocks, entries, headings, page
from support.venue import HOUR, MIDNIGHT


@pytest.mark.parametrize(
    ("name", "maker", "taker", "burst"),
    [
        ("binance_um_futures", 2, 5, 300),
        ("bybit_linear", 2, 5.5, 10),
        ("okx_swap", 2, 5, 60),
        ("deribit", 0, 5, 20),
    ],
)
def test_each_preset_trades_at_its_fees_and_rate_limit(name, maker, taker, burst):
    stack = getattr(VenueStack, name)(account_id=7, equity=50_000.0)
    executor = stack.executor()
    executor.on_trade_qty(1, 100.0, 1e6, True, MIDNIGHT)
    for order_id in range(1, 401):
        executor.submit_order(order_id, "buy", None, 1)
    executor.on_trade_qty(1, 100.0, 1e6, True)
    assert [fill["fee"] for fill in executor.fills_list()] == [taker / 100] * burst
    assert stack.fees().fee_for(MIDNIGHT, 10_000, True) == maker
    assert (stack.venue_name(), stack.account_id, stack.funding().interval_ns()) == (name, 7, 8 * HOUR)
    assert (stack.profile.latency_ms, stack.profile.funding_rate, stack.profile.leverage) == (5, 1e-4, 20)
    assert VenueStack.from_venue(name.upper().replace("_", "-")).profile == stack.profile


@pytest.mark.parametrize(
    ("notional", "rate", "cum"),
    [
        (2e5, 0.004, 0),
        (6e5, 0.005, 300),
        (2e6, 0.0065, 1_500),
        (9e6, 0.01, 12_000),
        (5e7, 0.02, 132_000),
        (2e8, 0.025, 482_000),
    ],
)
def test_binances_brackets_give_its_published_cum(notional, rate, cum):
    stack = VenueStack.binance_um_futures(1, notional / 10, taker_fee_bps=0)
    quantity = notional / 100
    stack.executor().submit_order(1, "buy", None, quantity)
    stack.executor().on_trade_qty(1, 100.0, 1e9, True)
    expected = (notional / 10 + cum - notional) / (quantity * rate - quantity)
    assert stack.liquidation().liquidation_price() == pytest.approx(expected, rel=1e-12)


def test_the_minimum_notional_goes_by_base_asset():
    profile = load_profile("binance_um_futures")
    names = ("BTCUSDT", "ETH/USDT:USDT", "btc-usdt", "SOLUSDT", None)
    assert [profile.min_notional_for(name) for name in names] == [50, 20, 50, 5, 5]


def test_a_file_extends_a_preset_and_overrides_beat_both(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(
        'extends = "bybit_linear"\nleverage = 3\nlatency_ms = 40\n'
        "outages = [[2024-01-01T00:00:00Z, 2024-01-01T01:00:00], [2024-01-02, 2024-01-03]]\n",
        encoding="utf-8-sig",
    )
    profile = VenueStack.from_venue(str(path), latency_ms=7).profile
    assert (profile.leverage, profile.latency_ms, profile.fee_tiers[0].taker_bps) == (3, 7, 5.5)
    hours = [((outage.start - MIDNIGHT) / HOUR, (outage.end - MIDNIGHT) / HOUR) for outage in profile.outages]
    assert hours == [(0, 1), (24, 48)]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"latency": 5}, "unknown key 'latency' (did you mean 'latency_ms'?)"),
        ({"latency_ms": -1}, "latency_ms: Input should be greater than or equal to 0"),
        ({"latency_ms": {"median": 5}}, "latency_ms: give a median"),
        ({"latency_ms": {"min": 5, "max": 1}}, "latency_ms: give a median"),
        ({"report_latency_ms": {"samples": []}}, "report_latency_ms: give a median"),
        ({"funding_rate": float("nan")}, "funding_rate: Input should be a finite number"),
        ({"leverage": 0}, "leverage: Input should be greater than 0"),
        ({"fee_tiers": []}, "fee_tiers: needs at least one row"),
        ({"fee_tiers": [{"min_volume": 0, "maker_bps": 1, "taker_bps": 1}] * 2}, "rising min_volume"),
        ({"outages": [(5, 5)]}, "outages.0: an outage must end after it starts"),
        ({"outages": [("noon", 5)]}, "outages.0.start"),
        ({"rate_limits": [{"requests": 1, "per_second": 1}]}, "did you mean 'per_seconds'?"),
        ({"queue_model": "lucky"}, "'cautious' or 'probabilistic'"),
    ],
)
def test_a_bad_setting_is_named(overrides, message):
    with pytest.raises(InputError, match=re.escape(message)):
        VenueStack.binance_um_futures(**overrides)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read"),
        (b"leverage = ", "not valid UTF-8 TOML"),
        (b"\xff\xfe", "not valid UTF-8 TOML"),
        (b"", "fee_tiers: Field required; brackets: Field required"),
        (b'extends = "nyse"', "unknown venue 'nyse'"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, content, message):
    path = tmp_path / "mine.toml"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        VenueStack.from_venue(path)


@pytest.mark.parametrize("name", ["nyse", None])
def test_an_unknown_venue_lists_the_presets(name):
    with pytest.raises(InputError, match="choose binance_um_futures, bybit_linear"):
        VenueStack.from_venue(name)


def test_the_manual_names_every_reason():
    assert set(entries(headings(page("docs/simulator.md"))["Reasons"])) == set(REASON_NAMES[1:])


def test_the_manuals_profile_loads(tmp_path):
    (profile,) = blocks(page("docs/config.md"), "toml")
    (tmp_path / "my_venue.toml").write_text(profile)
    assert VenueStack.from_venue(tmp_path / "my_venue.toml").venue_name() == "my_venue"
