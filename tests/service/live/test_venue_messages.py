"""Messages that the local exchange never sends, in our own writing."""

import itertools
from contextlib import closing

import pytest

from tapewise.service.adapters.base.rest import units
from tapewise.service.adapters.binance import messages as binance_messages
from tapewise.service.adapters.bybit import messages as bybit_messages
from tapewise.service.adapters.unified.gateway import UnifiedGateway
from tapewise.service.execution.live.ledger import Ledger
from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Account, Execution, OrderRecord, PositionRecord
from tapewise.venue.messages import BUY, Status, Tif

from support.canned import Heard, canned_venue

MARKET, MINUTE_MS = "ABCUSDT", 60_000


class Books:
    """A ledger with one order working: to buy 3 at 20."""

    def __init__(self, *news):
        self.reports, self.halts = [], []
        with closing(Journal(None)) as journal:
            journal.save(PositionRecord(MARKET, 0, None))
            account = Account("venue", "USDT", 1_000.0)
            self.ledger = ledger = Ledger(
                journal, account, {MARKET: 1}, self.reports.append, self.halts.append
            )
            ledger.intend(
                order := OrderRecord("ours", 1, MARKET, BUY, units(20), units(3), Tif.GTC, False, 0)
            )
            for item in news:
                (ledger.book if isinstance(item, Execution) else ledger.hear)(item)
        self.order, self.position = order, ledger.holdings[MARKET].qty


def bybit_news(topic, **row):
    common = {"category": "linear", "symbol": MARKET, "orderId": "7", "orderLinkId": "ours", "side": "Buy"}
    bybit_messages.relay({"topic": topic, "data": [common | row]}, heard := Heard())
    return heard.news[0]


def bybit_rejection(filled):
    terms = {"price": "20", "qty": "3", "updatedTime": "6"}
    return bybit_news("order", orderStatus="Rejected", cumExecQty=str(filled), **terms)


def unified_rejection(filled):
    gateway = UnifiedGateway.__new__(UnifiedGateway)
    gateway._listed = {MARKET: {"contractSize": 1}}
    terms = {"side": "buy", "price": 20, "amount": 3}
    return gateway._news(
        MARKET, {"id": "7", "clientOrderId": "ours", "status": "rejected", "filled": filled} | terms
    )


@pytest.mark.parametrize("rejection", [bybit_rejection, unified_rejection])
def test_a_rejection_after_a_partial_fill_cancels_only_the_rest(rejection):
    deal = {"execPrice": "20", "execQty": "1", "execFee": "0.5", "isMaker": True}
    fill = bybit_news("execution", execType="Trade", execId="e1", execTime="5", **deal)
    for news in itertools.permutations([fill, rejection(filled=1)]):
        books = Books(*news)
        story = [(report.order_id, report.status) for report in books.reports]
        assert story == [(1, Status.ACCEPTED), (1, Status.FILL), (1, Status.CANCELED)]
        assert (books.order.state, books.position, books.halts) == ("canceled", units(1), [])
    assert Books(rejection(filled=0)).order.state == "rejected"


@pytest.mark.parametrize("client_id", ["autoclose-1", "adl_autoclose", "delivery_autoclose-1", "web_1"])
def test_binances_forced_fills_are_told_from_a_strangers(client_id):
    fill = {"s": MARKET, "c": client_id, "i": 8, "t": 9, "T": 5, "S": "SELL", "m": False}
    fill |= {"X": "FILLED", "l": "2", "z": "2", "L": "21"}  # a delivery has no fee
    binance_messages.relay({"e": "ORDER_TRADE_UPDATE", "o": fill}, heard := Heard(), {})
    books, is_forced = Books(*heard.news), client_id != "web_1"
    assert (books.position, books.ledger.totals.liquidations) == (units(-2), is_forced)
    assert books.halts[0].startswith("the venue forced a sell of 2") == is_forced


def income_row(label, amount, asset="USDT", time_ms=5, symbol=""):
    ids = {"symbol": symbol, "tranId": 77, "time": time_ms}
    return ids | {"incomeType": label, "income": str(amount), "asset": asset}


def test_both_sides_of_a_binance_swap_may_share_an_id():
    rows = [income_row("AUTO_EXCHANGE", -0.1, "BNB"), income_row("AUTO_EXCHANGE", 60)]
    totals = Books(*binance_messages.payments(rows * 2, [MARKET], {"BNB": 600.0})).ledger.totals
    assert (totals.transfers, totals.paid_elsewhere) == (60, 0)


def test_a_rebate_in_bnb_is_valued_and_a_transfer_of_bnb_is_not():
    rows = [income_row("COMMISSION_REBATE", 0.01, "BNB"), income_row("TRANSFER", 5, "BNB")]
    ledger = Books(*binance_messages.payments(rows, [MARKET], {"BNB": 600.0})).ledger
    assert (ledger.wallet, ledger.totals.other_income, ledger.totals.transfers) == (1_000, 6, 0)


def test_bybits_rows_of_one_order_in_another_symbol_may_share_an_id():
    row = {"id": "1_XYZUSDT_2", "type": "TRADE", "category": "linear", "symbol": "XYZUSDT"}
    row |= {"currency": "USDT", "transactionTime": "5"}
    rows = [row | {"tradeId": "a", "change": "-1"}, row | {"tradeId": "b", "change": "-2"}]
    assert Books(*bybit_messages.payments(rows * 2, [MARKET])).ledger.totals.transfers == -3


@pytest.mark.parametrize("kept", [slice(1_000), slice(-1_000, None)], ids=["oldest", "newest"])
@pytest.mark.parametrize("read_ns", [None, 0])
async def test_binances_income_is_read_whichever_rows_a_full_answer_keeps(kept, read_ns):
    async with canned_venue("binanceusdm") as venue:
        last_ms = venue.gateway.rest.clock.now_ms() - 300 * MINUTE_MS
        times = range(last_ms - 2_499 * MINUTE_MS, last_ms + 1, MINUTE_MS)

        def answer(query):
            span = range(int(query.get("startTime", 0)), int(query.get("endTime", last_ms)) + 1)
            return [income_row("API_REBATE", 1, time_ms=ms) for ms in times if ms in span][kept]

        venue.replies["income"] = answer
        payments, latest_ns = await venue.gateway.income([MARKET], read_ns)
    assert latest_ns == last_ms * 10**6  # a new journal takes what follows this time for its own
    assert read_ns is None or len({payment.entry_id for payment in payments}) == len(times)
