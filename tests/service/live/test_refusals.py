"""An error code that means "not placed" ends its order at once. Any other leaves it unknown."""

from support.exchange import until
from support.live import PRICE, journal_rows

# By reason. The codes are from each venue's list of errors.
PLAIN = {
    "binanceusdm": {
        "venue_refused": [-4411, -2023, -4087, -4141, -4192, -4401, -4402, -1126, -2017, -5025],
        "reduce_only": [-2024],
    },
    "bybit": {
        "insufficient_margin": [110044, 110045, 110006, 110040, 110131, 3200306],
        "venue_refused": [
            *(110021, 110066, 110120, 110121, 110123, 110125, 30208, 30209, 30228, 10024, 10029),
            *(110016, 110080, 110095, 110136, 170346, 3400139),
        ],
    },
    "okx": {
        "insufficient_margin": [51008, 51119, 51127, 51131],
        "venue_refused": [50007, 50009, 51000, 51004, 51006, 51010, 51024, 51030, 51155, 51202],
        "reduce_only": [51169, 51170],
    },
}
# Server errors, timeouts, and a client id that is taken: the order may exist.
UNSURE = {
    "binanceusdm": [-1000, -1001, -1006, -1007, -4116],
    "bybit": [10000, 10014, 10016, 110072],
    "okx": [50001, 50004, 50013, 50026, 51016, 51149],
}


async def answer_to(rig, code):
    """The order's state and reports once its reply is read."""
    rig.exchange.inject("refusal", code=code)
    await until(rig.inner.has_room_to_close)  # Bybit takes ten orders a second
    order_id = rig.hand.emit_limit_buy(1, PRICE - 100, 0.002)
    await rig.settle()
    [(state,)] = journal_rows(rig.broker._folder, f"SELECT state FROM orders WHERE order_id = {order_id}")
    return state, *rig.hand.story(order_id)


async def test_a_plain_refusal_is_a_rejection_with_no_lookup(stage):
    expected = {
        code: ("rejected", f"rejected: {reason}")
        for reason, codes in PLAIN[stage.venue].items()
        for code in codes
    }
    async with stage.rig(timing={"stop_s": 0}) as rig, rig.connection.sync._querying:
        assert {code: await answer_to(rig, code) for code in expected} == expected
        assert (rig.broker.risk_reason, rig.inner.portfolio.working) == (None, {})


async def test_a_code_that_proves_nothing_leaves_the_order_unknown(stage):
    expected = dict.fromkeys(UNSURE[stage.venue], ("unknown",))
    async with stage.rig(timing={"stop_s": 0}) as rig:
        assert {code: await answer_to(rig, code) for code in expected} == expected
