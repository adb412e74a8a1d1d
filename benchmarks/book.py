"""A replay of a recorded book with a resting order, beside hftbacktest's compiled loop.

TAPEWISE_SAMPLE_DATA=folder python benchmarks/book.py
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hftbacktest as hft
import numba
from race import Result, in_turns, seconds, shown
from realism_peer import peer_asset

import tapewise as tw
from tapewise.venue.units import MS_NS, SECOND_NS

RECORDING = "market/books/binance_ws/btcusdt_20240808.gz"
DECISION_NS, QUOTE_NS, QTY = 100 * MS_NS, SECOND_NS, 0.002
ROUNDS = 15


class Quoter(tw.Strategy):
    quoted = order_id = orders = 0

    def on_trade(self, ctx: tw.SymbolContext, trade: tw.Trade) -> None:
        bid = ctx.best_bid
        if (second := trade.timestamp_ns // QUOTE_NS) != self.quoted and bid:
            self.emit_cancel(self.order_id)
            self.quoted, self.order_id = second, self.emit_limit_buy(trade.symbol, bid, QTY, "post_only")
            self.orders += 1


@numba.njit
def peer_loop(peer: Any) -> int:
    quoted = order_id = 0
    while peer.elapse(DECISION_NS) == 0:
        bid, second = peer.depth(0).best_bid, peer.current_timestamp // QUOTE_NS
        if second != quoted and bid > 0:
            order = peer.orders(0).get(order_id)
            if order is not None and order.cancellable:
                peer.cancel(0, order_id, False)
            peer.clear_inactive_orders(0)
            quoted, order_id = second, order_id + 1
            peer.submit_buy_order(0, order_id, bid, QTY, hft.GTX, hft.LIMIT, False)
    return order_id


def results() -> Iterator[Result]:
    if not os.environ.get("TAPEWISE_SAMPLE_DATA"):
        print(f"Book replay: skipped. Set TAPEWISE_SAMPLE_DATA to the folder that holds {RECORDING}")
        return
    tape = tw.Tape.open(Path(os.environ["TAPEWISE_SAMPLE_DATA"], RECORDING))
    ((symbol_id, symbol),), rows = tape.symbols.items(), len(tape.events)
    orders = {}

    def our_rate() -> float:
        registry, stack = tw.SymbolRegistry(), tw.VenueStack.binance_um_futures(1, 1e6)
        registry.add_symbol("binance", "BTCUSDT", symbol.tick_size, symbol.lot_size, symbol_id=symbol_id)
        runner = tw.Runner(registry, tw.PaperBroker(registry, stack))
        quoter = Quoter(symbol_id, decision_interval=f"{DECISION_NS}ns")
        runner.add_strategy(quoter)
        runner.start()
        took = seconds(lambda: runner.replay(tape))
        orders["ours"] = quoter.orders
        return rows / took

    def peer_rate() -> float:
        latency_ns = round(tw.VenueStack.binance_um_futures().profile.latency_ms * MS_NS)
        peer = hft.HashMapMarketDepthBacktest([peer_asset(tape, latency_ns)])
        took = seconds(lambda: orders.update(theirs=peer_loop(peer)))
        peer.close()
        return rows / took

    ours, theirs = in_turns(ROUNDS, our_rate, peer_rate)
    print(f"Book replay: {rows:,} rows and {tape.trade_count:,} trades; orders sent: {orders}")
    yield Result("Book replay", ours, theirs, "rows/s", "hftbacktest", 1)


if __name__ == "__main__":
    shown(results())
