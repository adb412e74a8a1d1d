"""The observation builder and the action decoder, by hand."""

import math

import pytest

from tapewise.rl_env import ActionDecoder, ObservationBuilder, RestingOrder


def test_the_window_starts_full_of_the_first_price():
    builder = ObservationBuilder(window_size=3)
    assert builder.build().tolist() == [1, 1, 1, 0, 0]
    for price in (200, 210):
        builder.on_trade(price)
    builder.set_position(-2, 205)
    assert builder.build() == pytest.approx([1, 1, 1.05, -2, -10])
    for price in (220, 180):
        builder.on_trade(price)
    assert builder.build() == pytest.approx([1.05, 1.1, 0.9, -2, 50])
    builder.reset(first_price=100)
    builder.on_trade(50)
    assert builder.build().tolist() == [1, 1, 0.5, 0, 0]


def test_orders_show_in_their_slots():
    builder = ObservationBuilder(
        window_size=4, n_open_slots=3, tick_size=1, max_price_offset_ticks=10, max_position=2
    )
    builder.on_trade(100)
    builder.set_orders(
        [RestingOrder(2, "sell", 130, 1, 2, 0.25), {"slot": 0, "side": "buy", "price": 97, "remaining": 2}]
    )
    assert builder.build()[6:] == pytest.approx([1, 0, -0.3, 1, 0, 0, 0, 0, -0.5, 0.5, 1, 0.25])
    with pytest.raises(ValueError, match="slot from 0 to 2"):
        builder.set_orders([RestingOrder(3, "buy", 1, 1)])


def test_stationary_features_by_hand():
    builder = ObservationBuilder(features="stationary", tick_size=1, max_position=4)
    hour = 3600 * 10**9
    builder.on_trade(10_000.5, 3, True, 2 * hour - 10**9)
    builder.on_trade(10_001.5, 1, True, 2 * hour)
    builder.on_trade(10_000.5, 1, False, 2 * hour)
    builder.on_book([(10_000, 3)], [(10_002, 1)], 2 * hour)
    builder.set_position(-1, 10_000.5)
    features = builder.build()

    def squashed(value):
        return 3 * value / (3 + abs(value))

    # The mid went from 10,000 to 10,001 in one second, so the volatility is 1 bp.
    assert features[:4] == pytest.approx([squashed(1), 1.5 / 3.5, squashed(1 / 2), 2.4 / 4.4])
    assert features[12:] == pytest.approx(
        [squashed(1), squashed(1), squashed(2e4 / 10_001), 0.5, 0.75, -0.25, 0]
    )


@pytest.mark.parametrize("price", [0, -1, math.nan, math.inf])
def test_a_bad_price_is_refused(price):
    with pytest.raises(ValueError, match="price"):
        ObservationBuilder().on_trade(price)


@pytest.mark.parametrize(
    ("action", "mid", "position", "expected"),
    [
        ([0.5, 0, 2], 100, 0, ("market", "buy", 1, None, "gtc", 1, 1)),
        ([-1, -3.4, 1.6], 100, 0.5, ("limit", "sell", 2.5, 101.5, "post_only", -2, -2.5)),
        ([1, 2, 1], 100, 0, ("limit", "buy", 2, 101, "ioc", 2, 2)),
        ([1, -1, 0], 100.25, 0, ("limit", "buy", 2, 99.5, "gtc", 2, 2)),
        ([-1, -1, 0], 100.25, 0, ("limit", "sell", 2, 101, "gtc", -2, -2)),
        ([1, -50, 0], 3, 0, ("limit", "buy", 2, 0.5, "gtc", 2, 2)),
        ([0.25, 0.4, 0], 100, 0.5, ("hold", None, 0, None, "gtc", 0.5, 0)),
        ([math.nan, 0, 0], 100, 0.5, ("hold", None, 0, None, "gtc", 0.5, 0)),
        (2, 100, 0.5, ("market", "sell", 2.5, None, "gtc", -2, -2.5)),
        (0, 100, 0.5, ("hold", None, 0, None, "gtc", 0.5, 0)),
    ],
)
def test_decode(action, mid, position, expected):
    keys = ("order_type", "side", "quantity", "price", "tif", "target_position", "delta")
    assert ActionDecoder(max_position=2, tick_size=0.5).decode(action, mid, position) == dict(
        zip(keys, expected, strict=True)
    )


def test_the_target_rounds_to_a_lot_within_max_position():
    decoder = ActionDecoder(max_position=1.1, lot_size=0.4, min_notional=50)
    assert [decoder.decode([share, 0, 0], 200, 0)["quantity"] for share in (0.1, 0.3, 0.6, 1)] == [
        0,
        0.4,
        0.8,
        0.8,
    ]
    assert decoder.decode([0.3, 0, 0], 100, 0)["order_type"] == "hold"
    assert decoder.decode([0, 0, 0], 100, 0.4)["quantity"] == 0.4


def test_decode_clips_with_a_warning():
    with pytest.warns(RuntimeWarning, match="clipped"):
        decoded = ActionDecoder().decode([-1e300, 999, 7], 100, 0)
    assert (decoded["quantity"], decoded["price"], decoded["tif"]) == (1, 99.5, "post_only")
