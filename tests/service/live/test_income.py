"""Money that comes and goes with no fill. What the venue lists is booked once, and halts nothing."""

import asyncio
import time

import pytest

from support.exchange import VENUES, until
from support.live import PRICE, journal_rows, stage_of
from support.markets import SECOND, T0

LOSS_LIMITS = {"max_daily_loss": 50, "max_drawdown_pct": 2}
HASTY = {"lag_s": 0}  # any difference that no payment can explain halts at its third reading
DAY = 86_400 * SECOND


def payments(stage):
    return journal_rows(stage.folder, "SELECT kind, -paid FROM entries WHERE NOT qty ORDER BY rowid")


def figures(rig, *names):
    return pytest.approx([rig.inner.figures()[name] for name in names])


def move_wallet(stage, amount):
    """With no word on any stream or list."""
    stage.exchange.stack._simulator.venue.account.wallet += amount


async def look_again_and_again(rig):
    await rig.settle()
    for _ in range(4):
        await rig.reconcile()


async def assert_untroubled(rig):
    await look_again_and_again(rig)
    await rig.trade()  # the loss limits are weighed at a price
    assert (rig.broker.risk_state, rig.broker.risk_reason) == ("running", None)
    await rig.assert_in_sync()


async def test_each_kind_is_booked_as_what_it_is(stage):
    amounts = {"referral": 0.025, "rebate": 3, "special_funding": -4, "insurance": -7, "transfer": 250}
    async with stage.rig(timing=HASTY | {"income_s": 0}, limits=LOSS_LIMITS) as rig:
        await rig.hold(0.04)
        for kind, amount in amounts.items():
            stage.exchange.inject("income", kind=kind, amount=amount)
        await assert_untroubled(rig)
        rebate, as_transfers = (
            ("transfer", 3.025) if stage.venue == "okx" else ("rebate", 0)
        )  # as OKX pays them
        kinds = rebate, rebate, "funding", "charge", "transfer"
        assert payments(stage) == list(zip(kinds, amounts.values(), strict=True))
        names = "fees", "funding", "other_income", "transfers", "pnl"
        assert figures(rig, *names) == [
            1,
            4,
            -3.975 - as_transfers,
            250 + as_transfers,
            -8.975 - as_transfers,
        ]
        assert (rig.hand.story(0), rig.hand.events[-1].fee) == (["funding"], 4)


@pytest.mark.parametrize("is_running", [True, False])
async def test_a_withdrawal_is_no_loss(stage, is_running):
    async with stage.rig(timing=HASTY, limits=LOSS_LIMITS) as rig:
        await rig.hold(0.04)
        if is_running:
            stage.exchange.inject("income", kind="transfer", amount=-3_000)
            await assert_untroubled(rig)
    if not is_running:
        stage.exchange.inject("income", kind="transfer", amount=-3_000)
    async with stage.rig(timing=HASTY, limits=LOSS_LIMITS) as rig:
        await assert_untroubled(rig)
        assert figures(rig, "transfers", "pnl") == [-3_000, -1]


async def test_a_large_withdrawal_deepens_no_drawdown(stage):
    async with stage.rig(limits={"max_drawdown_pct": 2}) as rig:
        await rig.hold(0.1)
        await rig.trade(PRICE - 1_000)
        stage.exchange.inject("income", kind="transfer", amount=-6_000)
        await look_again_and_again(rig)
        await rig.trade(PRICE - 1_000)
        assert rig.broker.risk_state == "running"
        await rig.trade(PRICE - 1_400)
        assert rig.broker.risk_state == "reduce_only"


@pytest.mark.parametrize("limit", [{"max_daily_loss": 150}, {"max_drawdown_pct": 1.4}], ids=min)
async def test_a_deposit_hides_no_loss(stage, limit):
    async with stage.rig(timing=HASTY, limits=limit) as rig:
        await rig.hold(0.1)
        await rig.trade(PRICE - 1_000)
        stage.exchange.inject("income", kind="transfer", amount=500)
        await look_again_and_again(rig)
        await rig.trade(PRICE - 1_000)
        assert rig.broker.risk_state == "running"
        await rig.trade(PRICE - 1_500)
        assert rig.broker.risk_state == "reduce_only"
        assert figures(rig, "transfers", "pnl") == [500, -152.5]


async def test_a_charge_counts_toward_the_daily_loss(stage):
    async with stage.rig(limits={"max_daily_loss": 50}) as rig:
        await rig.trade()
        stage.exchange.inject("income", kind="insurance", amount=-60)
        await look_again_and_again(rig)
        await rig.trade()
        assert "today's loss reached 60.00" in rig.broker.risk_reason


@pytest.mark.parametrize("restarts", [False, True])
async def test_funding_that_is_listed_late_halts_nothing_and_is_booked_once(stage, restarts):
    async def list_it(rig):
        await look_again_and_again(rig)
        assert rig.broker.risk_state == "running"
        stage.exchange.faults.clear()
        await until(lambda: payments(stage))
        await assert_untroubled(rig)

    async with stage.rig(timing=HASTY) as rig:
        await rig.hold(0.04)
        if not restarts:
            stage.exchange.inject("funding", seconds=600)
            await look_again_and_again(rig)
            assert rig.broker.risk_reason is None  # the stream has told of it
            await list_it(rig)
    if restarts:
        stage.exchange.inject("funding", seconds=600)
        async with stage.rig(timing=HASTY) as rig:
            assert "the wallet is 9,998.80 at the venue but 9,999.00" in rig.broker.risk_reason
            await list_it(rig)
    async with stage.rig(timing=HASTY) as rig:
        await assert_untroubled(rig)
        assert figures(rig, "funding", "transfers", "pnl") == [0.2, 0, -1.2]
    assert payments(stage) == [("funding", -0.2)]


async def test_a_run_may_stop_between_the_streams_word_and_the_listing(stage):
    async with stage.rig(timing=HASTY) as rig:
        await rig.hold(0.04)
        stage.exchange.inject("funding", seconds=600)
        await rig.settle()
    stage.exchange.faults.clear()
    async with stage.rig(timing=HASTY) as rig:
        await assert_untroubled(rig)
    assert payments(stage) == [("funding", -0.2)]


async def test_funding_listed_after_its_halt_is_not_paid_twice(stage):
    timing = HASTY | {"income_s": 0}
    async with stage.rig() as rig:
        await rig.hold(0.04)
    stage.exchange.inject("funding", seconds=600)
    async with stage.rig(timing=timing) as rig:
        await until(lambda: rig.broker.risk_state == "halted")
        rig.broker.resume()
    stage.exchange.faults.clear()
    async with stage.rig(timing=timing) as rig:
        await assert_untroubled(rig)
        assert figures(rig, "funding", "transfers", "pnl") == [0.2, 0, -1.2]


async def test_binance_waits_for_the_listing_of_a_large_transfer_that_its_stream_told_of(binance):
    async with binance.rig(timing=HASTY, limits=LOSS_LIMITS) as rig:
        binance.exchange.inject("income", kind="transfer", amount=-3_000, seconds=600)
        await look_again_and_again(rig)
        assert (rig.broker.risk_reason, payments(binance)) == (None, [])
        binance.exchange.faults.clear()
        await until(lambda: payments(binance))  # with no pass to prompt it
        await assert_untroubled(rig)


async def test_a_tax_on_fees_is_a_fee(stage):
    """Bybit sends it as `extraFees`: a list on the stream, and that list as text in a query."""
    stage.exchange.inject("fee_tax", percent=18)
    async with stage.rig(timing=HASTY | {"income_s": 0}) as rig:
        await rig.hold(0.04)
        stage.exchange.inject("private_silent")
        await rig.hold(0.02)
        await look_again_and_again(rig)
        await rig.assert_in_sync()  # it waits out the doubt while the silent stream is replaced
        assert figures(rig, "fees", "pnl") == [1.77, -1.77]


@pytest.mark.parametrize(("gap", "timing"), [(-500, HASTY), (0.025, HASTY | {"income_s": 0})])
async def test_a_gap_that_no_row_explains_still_halts(stage, gap, timing):
    async with stage.rig(timing=timing) as rig:
        stage.exchange.inject("income", kind="special_funding", amount=2)
        await assert_untroubled(rig)
        move_wallet(stage, gap)
        await look_again_and_again(rig)
        assert (rig.broker.risk_state, rig.broker.risk_reason[:13]) == ("halted", "the wallet is")
        assert [kind for kind, _ in payments(stage)] == ["funding", "unexplained"]
        assert figures(rig, "transfers", "pnl") == [gap, 2]


async def test_a_gap_of_one_dollar_has_time_to_be_listed_however_it_rounds(stage):
    async with stage.rig(timing=HASTY) as rig:
        move_wallet(stage, 1 + 1e-8)
        await look_again_and_again(rig)
        assert rig.broker.risk_reason.startswith("the wallet is 10,001.00")
        assert (rig.broker.risk_state != "halted", payments(stage)) == (True, [])


async def test_a_trickle_of_rebates_does_not_hide_a_gap(binance):
    """Binance announces each with the wallet's balance, which has the gap in it."""
    async with binance.rig(timing={"income_s": 0.3}) as rig:
        move_wallet(binance, -500)
        doubts = []
        for _ in range(8):
            binance.exchange.inject("income", amount=0.025)
            await asyncio.sleep(0.1)
            await rig.reconcile()
            doubts.append("the wallet is" in (rig.broker.risk_reason or ""))
        assert doubts[-3:] == [True] * 3


@pytest.mark.parametrize("venue", VENUES)
async def test_payments_from_before_the_journal_are_never_booked(venue, tmp_path):
    """Bybit's log covers a day unless it is asked for more, and a restart asks for more."""
    shifted = {"shift_ns": time.time_ns() - 3 * DAY - T0}
    async with stage_of(venue, tmp_path, shifted) as stage:
        stage.exchange.inject("income", kind="transfer", amount=5_000)
        stage.exchange.inject("income", kind="rebate", amount=20)
        stage.exchange._core.wait_until(time.time_ns())
        for _ in range(2):
            async with stage.rig(timing=HASTY) as rig:
                await assert_untroubled(rig)
        assert payments(stage) == []


@pytest.mark.parametrize("venue", VENUES)
@pytest.mark.parametrize("is_running", [True, False])
async def test_payments_are_found_after_days_without_the_venue(venue, tmp_path, is_running):
    def pass_days():
        stage.exchange.inject("income", kind="transfer", amount=500)
        stage.exchange._core.wait_until(stage.exchange.now_ns + 3 * DAY)

    async with stage_of(venue, tmp_path, {"shift_ns": time.time_ns() - T0}) as stage:
        site = stage.exchange._site
        async with stage.rig(timing=HASTY) as rig:
            if is_running:
                async with rig.connection.sync._querying:
                    pass_days()
                    site.clock_offset_s = 3 * 86_400
                    await rig.connection.gateway.set_clock()
                await assert_untroubled(rig)
        if not is_running:
            pass_days()
            site.clock_offset_s = 3 * 86_400
            async with stage.rig(timing=HASTY) as rig:
                await assert_untroubled(rig)
        assert payments(stage) == [("transfer", 500)]
