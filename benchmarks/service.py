"""A replay through the whole service, beside NautilusTrader's backtest engine: python benchmarks/service.py

NAUTILUS_PYTHON names a Python that has it. `make bench` makes one.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from race import Result, in_turns, seconds, shown

import tapewise as tw
from tapewise.service.assembly.modes import plan_run
from tapewise.service.config import load_config
from tapewise.service.daemon import run_daemon

TRADES, ROUNDS = 300_000, 11
LIMITS = {
    "max_order_notional": 1_000,
    "max_position": 1,
    "max_notional": 100_000,
    "max_orders_per_minute": 1_000,
    "max_price_distance_bps": 100,
    "max_daily_loss": 5_000,
    "max_drawdown_pct": 50,
    "max_data_age_seconds": 600,
}


class EveryHundredth(tw.Strategy):
    seen = fills = 0

    def on_trade(self, ctx: tw.SymbolContext, trade: tw.Trade) -> None:
        self.seen += 1
        if self.seen % 100 == 0:
            emit = self.emit_market_buy if self.seen % 200 else self.emit_market_sell
            emit(trade.symbol, 0.002)

    def on_fill(self, ctx: tw.SymbolContext, event: tw.OrderEvent) -> None:
        self.fills += 1


def replay_rate(tape: Path) -> float:
    """What `tapewise run` does, with reading the tape and starting the metrics server."""
    config = load_config(
        tape=tape, strategy=f"{__file__}:EveryHundredth", limits=LIMITS, port=0, log_level="error"
    )
    summary = {}
    took = seconds(lambda: summary.update(run_daemon(plan_run(config))))
    assert summary["fills"] >= 0.99 * summary["trades"] / 100, summary
    return summary["trades"] / took


def results() -> Iterator[Result]:
    tape = tw.synthesize(trades=TRADES, seed=0)
    with tempfile.TemporaryDirectory() as folder:
        saved, trades = Path(folder, "tape"), Path(folder, "trades.npy")
        tape.save(saved)
        np.save(trades, tape.trades)
        command = [os.environ["NAUTILUS_PYTHON"], Path(__file__).with_name("nautilus_peer.py"), trades]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

            def peer_rate() -> float:
                print(file=peer.stdin, flush=True)
                took, fills = map(float, peer.stdout.readline().split())
                assert fills >= TRADES / 100
                return TRADES / took

            theirs, ours = in_turns(ROUNDS, peer_rate, lambda: replay_rate(saved))
    yield Result("Service replay", ours, theirs, "trades/s", "NautilusTrader", 4)


if __name__ == "__main__":
    shown(results())
