"""Entering the broker: what it checks, and what it recovers."""

from dataclasses import replace

import ccxt
import ccxt.pro
import numpy as np
import pytest

import tapewise as tw
from tapewise.replay.exchange.server import LocalExchange
from tapewise.rl_env import ActionDecoder, ObservationBuilder, make_rl_policy
from tapewise.service.adapters.base.limiter import Budget, RateLimiter
from tapewise.service.adapters.base.markets import load_market
from tapewise.service.adapters.base.rest import OutcomeUnknown, decimal_text, units
from tapewise.service.adapters.clients import gateway_for

from support.exchange import BTC, KEY, SECRET, btc_tape, client_of, market_on, until
from support.live import PATIENT, PRICE, Hand, LiveRig, btc_registry, journal_rows
from support.markets import HOLD, Script

BID = PRICE - 100
RULES = {"tick_size": 0.1, "lot_size": 0.001, "min_notional": 50}


def policy(*actions, **rules):
    shape = {"max_position": 0.05, "tick_size": rules.pop("tick_size", 0.1), "max_price_offset_ticks": 50}
    builder, decoder = ObservationBuilder(n_open_slots=2, **shape), ActionDecoder(**shape, **rules)
    return make_rl_policy(Script(actions), 1, observation_builder=builder, action_decoder=decoder)


async def abandon(rig):
    """Leave as a crash would: with nothing cancelled."""
    await rig.settle()
    rig.connection.sync.has_reconciled.clear()


async def test_the_paper_program_runs_unchanged_inside_the_broker(stage):
    exchange, strategy = stage.exchange, policy([0.333, 0, 0])
    registry = tw.SymbolRegistry()
    btc = registry.add_symbol(stage.venue, BTC, tick_size=0.1)
    async with client_of(exchange, stage.venue) as client, tw.CcxtBroker(client, registry) as broker:
        runner = tw.Runner(registry, broker.on_signal)
        with pytest.warns(
            RuntimeWarning,
            match=f"takes lot_size 0.001{' and min_notional 50' * (stage.venue != 'okx')} for {BTC}",
        ):
            runner.add_strategy(strategy)
        runner.start()
        runner.on_trade(btc, PRICE, 1, True, exchange.now_ns)
        await until(lambda: exchange.orders)
        exchange.trade(PRICE, 1)
        await until(broker.fills_list)
        runner.stop()
    assert exchange.positions() == {"BTCUSDT": 0.017}
    assert [(fill["order_id"], fill["quantity"]) for fill in broker.fills_list()] == [(1, 0.017)]


async def test_a_start_with_many_symbols_outlasts_the_venues_request_budget(monkeypatch):
    minute_s, registry = 5.0, tw.SymbolRegistry()
    monkeypatch.setattr(
        "tapewise.service.adapters.clients.new_limiter", lambda _: RateLimiter(Budget(2400, minute_s))
    )
    events, symbols = np.array(btc_tape([PRICE] * 30).events), []
    events["symbol_id"] = range(1, 31)
    for symbol_id in range(1, 31):
        symbols.append(symbol := tw.TapeSymbol(symbol_id, f"C{symbol_id}USDT", 0.1, 0.001))
        registry.add_symbol("test", symbol.name, symbol.tick_size)
    tape = tw.Tape.from_events(events, symbols)
    async with LocalExchange(tape, rate_limits=False) as exchange, client_of(exchange) as client:
        broker = tw.CcxtBroker(client, registry)
        broker._broker.timing = replace(PATIENT, start_s=minute_s, stop_s=0.1)
        async with broker:
            assert broker.risk_reason is None


@pytest.mark.parametrize("finer", [{"tick_size": 0.01}, {"lot_size": 0.0015}, {"min_notional": 5}])
async def test_a_policy_with_finer_rules_than_the_venues_is_refused(binance, finer):
    with pytest.raises(tw.InputError, match=f"trained with {min(finer)} .* retrain"):
        async with binance.rig(policy(**RULES | finer)):
            pass


async def test_a_restarted_strategy_finds_its_position_and_orders_and_new_ids(stage):
    async with stage.rig(limits={"max_position": 0.05}) as rig:
        rig.hand.emit_market_buy(1, 0.01)
        await rig.trade()
        filled, resting = (rig.hand.emit_limit_buy(1, price, 0.01) for price in (BID, BID - 1000))
        refused = rig.hand.emit_market_buy(1, 1)
        await abandon(rig)
    stage.exchange.trade(BID - 1, 1, is_buy=False)
    stage.exchange.inject("funding")
    async with stage.rig(limits={"max_position": 0.05}) as rig:
        hand = rig.hand
        assert (hand.ctx.position, hand.ctx.entry_price) == (0.02, PRICE - 50)
        assert [order.order_id for order in hand.open_orders()] == [resting]
        await rig.assert_in_sync()
        await rig.hear(new := hand.emit_market_buy(1, 0.025), "rejected: max_position")
        assert new > refused
        await rig.trade(BID - 1001, is_buy=False)
        assert (hand.story(resting), hand.story(filled), hand.ctx.position) == (["filled"], [], 0.03)


async def test_a_restarted_policy_sees_its_position_and_replaces_its_order_within_its_limit(stage):
    async with stage.rig(policy([0.4, 0, 0], [1, -20, 0], **RULES)) as rig:
        for _ in range(2):
            await rig.trade()
        await abandon(rig)
    async with stage.rig(restarted := policy(HOLD, [1, -30, 0], [1, -30, 0], **RULES)) as rig:
        for _ in range(4):
            await rig.trade()
        position, _, unfilled_share = restarted.model.seen[0][8:11]
        assert (position, unfilled_share) == pytest.approx((0.02, 0.6))
        orders = [(order.qty / 1e8, order.state) for order in stage.exchange.orders]
        assert orders == [(0.02, "filled"), (0.03, "canceled"), (0.03, "open")]


async def test_the_venue_cancels_the_orders_of_a_run_that_died(binance):
    async with binance.rig(timing={"dead_man_s": 1}) as rig:
        await until(lambda: "POST /fapi/v1/countdownCancelAll" in binance.exchange.requests)
        rig.hand.emit_limit_buy(1, BID, 0.01)
        await abandon(rig)
    await until(lambda: binance.exchange.orders[0].state == "canceled")
    assert "DELETE /fapi/v1/order" not in binance.exchange.requests


async def test_leaving_cancels_the_orders_and_keeps_the_position(stage):
    async with stage.rig() as rig:
        rig.hand.emit_market_buy(1, 0.01)
        await rig.trade()
        rig.hand.emit_limit_buy(1, BID, 0.01)
    assert [order.state for order in stage.exchange.orders] == ["filled", "canceled"]
    assert journal_rows(stage.folder, "SELECT state FROM orders") == [("filled",), ("canceled",)]
    with pytest.raises(tw.RunError, match="not open"):
        rig.hand.emit_market_buy(1, 0.01)


async def test_a_position_from_before_the_journal_halts_until_it_is_accepted(stage):
    async with stage.rig(state=None) as rig:
        rig.hand.emit_market_buy(1, 0.01)
        await rig.trade()
    for _ in range(2):
        async with stage.rig() as rig:
            assert (
                rig.broker.risk_reason
                == f"the account holds 0.01 {market_on(stage.venue)} from before the journal"
            )
            await rig.hear(rig.hand.emit_market_sell(1, 0.01), "rejected: halted")
    async with stage.rig() as rig:
        rig.broker.resume()
    async with stage.rig() as rig:
        await rig.assert_in_sync()
        assert (rig.hand.ctx.position, rig.broker.fills_list()) == (0.01, [])


async def test_a_difference_that_nothing_explains_is_doubted_and_then_halts(stage):
    async with stage.rig(timing={"lag_s": 0}, limits={"max_daily_loss": 100}) as rig:
        await rig.trade()
        venue = stage.exchange.stack._simulator.venue
        venue.account.wallet -= 500
        async with rig.connection.sync._querying:
            await rig.connection.reconciler.reconcile()
            assert (rig.broker.risk_state, rig.hand.emit_market_buy(1, 0.01)) == ("running", 1)
            await rig.hear(1, "rejected: in_doubt")
        await until(lambda: rig.broker.risk_state == "halted")
        assert rig.broker.risk_reason == "the wallet is 9,500.00 at the venue but 10,000.00 in the journal"
        rig.broker.resume()
        await rig.trade()
        await rig.assert_in_sync()  # a withdrawal is no trading loss

        venue.markets[0].position.qty, venue.markets[0].position.entry_price = units("0.03"), PRICE
        await rig.reconcile()
        await until(lambda: rig.broker.risk_state == "halted" and rig.hand.ctx.position == 0.03)
        assert (
            rig.broker.risk_reason
            == f"the position in {market_on(stage.venue)} is 0.03 at the venue but 0 in the journal"
        )


async def test_a_restart_resets_neither_a_loss_limit_nor_the_order_rate(binance):
    limits = {"max_drawdown_pct": 1, "max_orders_per_minute": 1}
    async with binance.rig(limits=limits) as rig:
        await rig.trade()
        rig.hand.emit_market_buy(1, 0.1)
        await rig.trade()
        await rig.trade(PRICE + 2000)
    async with binance.rig(limits=limits) as rig:
        await rig.trade(PRICE + 900)
        assert rig.broker.risk_state == "reduce_only"
    async with binance.rig(limits=limits) as rig:
        await rig.hear(rig.hand.emit_market_buy(1, 0.01), "rejected: only_reducing")
        await rig.hear(rig.hand.emit_market_sell(1, 0.01), "rejected: max_orders_per_minute")


async def test_a_second_strategy_or_broker_cannot_take_the_same_symbol(binance):
    async with binance.rig() as rig:
        with pytest.raises(tw.InputError, match="Hand trades BTC/USDT:USDT already"):
            rig.runner.add_strategy(Hand())
        with pytest.raises(tw.RunError, match="another run is trading"):
            async with binance.rig():
                pass


async def test_a_journal_serves_one_venue(binance):
    async with binance.rig():
        pass
    binance.venue = "bybit"
    with pytest.raises(tw.InputError, match=r"journal of USDT on binanceusdm at 127\.0\.0\.1, not"):
        async with binance.rig():
            pass


@pytest.mark.parametrize("wrong", [{"apiKey": "mistyped-key"}, {"secret": "mistyped-secret"}])
async def test_a_wrong_key_is_named_and_not_repeated(stage, wrong):
    with pytest.raises(tw.InputError, match="refuses the API key") as caught:
        async with stage.rig(client=wrong):
            pass
    assert not any(secret in str(caught.value) for secret in ("mistyped", KEY, SECRET, "signature="))
    assert caught.value.__context__.__context__ is None


async def test_a_start_outlasts_a_few_failures_but_not_an_outage(stage):
    for fault in ("reply_empty", "reply_cut", "reply_503"):
        stage.exchange.inject(fault, on="query", times=2)
    async with stage.rig() as rig:
        await rig.assert_in_sync()
    stage.exchange.inject("request_lost", on="any", times=10**6)
    with pytest.raises(tw.RunError, match=f"cannot reach {stage.venue} at 127.0.0.1"):
        async with stage.rig(timing={"start_s": 0.1}):
            pass


async def test_an_empty_reply_is_not_taken_for_a_venue_that_lists_nothing(stage):
    async with client_of(stage.exchange, stage.venue) as client:
        gateway, instruments = gateway_for(client, allow_untested=False), list(btc_registry())
        stage.exchange.inject("reply_empty", on="query", times=10)
        with pytest.raises(OutcomeUnknown):
            await gateway.load_markets(instruments)
        with pytest.raises(tw.RunError, match="came back empty"):
            await load_market(client, "BTCUSDT")
        stage.exchange.faults.clear()
        assert [market.name for market in await gateway.load_markets(instruments)] == [market_on(stage.venue)]


async def test_misuse_is_named(binance):
    async def enter(client, *names):
        registry = tw.SymbolRegistry()
        for name in names:
            registry.add_symbol("test", name)
        async with tw.CcxtBroker(client, registry):
            pass

    async with client_of(binance.exchange) as client, client_of(binance.exchange, secret=None) as keyless:
        for misuse, cause in [
            ((ccxt.binanceusdm(), BTC), "ccxt.pro"),
            ((keyless, BTC), "lacks its API key"),
            ((client,), "registry is empty"),
            ((client, "BTC/USDT"), "lists no 'BTC/USDT'"),
            ((client, BTC, "btcusdt"), "one market under two names"),
        ]:
            with pytest.raises(tw.InputError, match=cause):
                await enter(*misuse)


async def test_another_exchange_trades_through_the_unified_api_only_when_asked(binance):
    async with client_of(binance.exchange) as client:
        client.id = "elsewhere"
        with pytest.raises(tw.InputError, match="trading on elsewhere is untested"):
            tw.CcxtBroker(client, btc_registry())
        broker = tw.CcxtBroker(client, btc_registry(), allow_untested=True)
        broker._broker.timing = PATIENT
        async with broker:
            rig = LiveRig(broker, binance.exchange, None)
            binance.exchange.inject("reply_503")
            lost, resting = rig.hand.emit_market_buy(1, 0.01), rig.hand.emit_limit_buy(1, BID, 0.01)
            await rig.trade()
            await rig.hear(lost, "accepted", "filled")
            rig.hand.emit_cancel(resting)
            await rig.hear(resting, "accepted", "canceled")
            await rig.assert_in_sync()
    assert len(binance.exchange.orders) == 2


@pytest.mark.parametrize(
    ("venue", "real", "demo"),
    [
        ("binanceusdm", "fapi.binance.com", "demo-fapi.binance.com"),
        ("bybit", "api.bybit.com", "api-demo.bybit.com"),
    ],
)
def test_demo_trading_has_hosts_and_a_journal_of_its_own(venue, real, demo):
    """It only reads the URLs."""
    client = getattr(ccxt.pro, venue)({"apiKey": KEY, "secret": SECRET})
    gateway = gateway_for(client, allow_untested=False)
    real_stream = gateway._stream_url()
    assert gateway.identity == f"{venue} at {real}"
    client.enable_demo_trading(True)
    assert gateway.identity == f"{venue} at {demo}"
    assert gateway._stream_url() != real_stream
    assert gateway._stream_url().startswith("wss://")


@pytest.mark.parametrize("text", ["0.00000001", "0.2", "100", "39999999999.99999999"])
def test_amounts_cross_the_wire_exactly(text):
    assert decimal_text(units(text)) == text
