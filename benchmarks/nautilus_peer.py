"""NautilusTrader's side of service.py. It has a Python of its own, as it and ccxt pin different uvloops.

Given a file of trades, it answers each line on stdin with one run's CPU seconds and fills.
"""

import sys
import time
from decimal import Decimal

import numpy as np
from nautilus_trader.backtest.engine import BacktestEngine, BacktestEngineConfig
from nautilus_trader.config import LoggingConfig
from nautilus_trader.model.currencies import USDT
from nautilus_trader.model.data import TradeTick
from nautilus_trader.model.enums import AccountType, AggressorSide, OmsType, OrderSide
from nautilus_trader.model.identifiers import TradeId
from nautilus_trader.model.objects import Money, Price, Quantity
from nautilus_trader.test_kit.providers import TestInstrumentProvider
from nautilus_trader.trading.strategy import Strategy

INSTRUMENT = TestInstrumentProvider.btcusdt_perp_binance()


class EveryHundredth(Strategy):
    def on_start(self) -> None:
        self.seen = self.fills = 0
        self.subscribe_trade_ticks(INSTRUMENT.id)

    def on_trade_tick(self, tick: TradeTick) -> None:
        self.seen += 1
        if self.seen % 100 == 0:
            side = OrderSide.BUY if self.seen % 200 else OrderSide.SELL
            self.submit_order(self.order_factory.market(INSTRUMENT.id, side, Quantity(0.002, 3)))

    def on_order_filled(self, event: object) -> None:
        self.fills += 1


def run(ticks: list[TradeTick]) -> tuple[float, int]:
    engine = BacktestEngine(
        BacktestEngineConfig(logging=LoggingConfig(bypass_logging=True), run_analysis=False)
    )
    engine.add_venue(
        INSTRUMENT.id.venue,
        OmsType.NETTING,
        AccountType.MARGIN,
        [Money(1e6, USDT)],
        default_leverage=Decimal(20),
    )
    engine.add_instrument(INSTRUMENT)
    engine.add_data(ticks)
    engine.add_strategy(strategy := EveryHundredth())
    began = time.process_time()
    engine.run()
    took = time.process_time() - began
    engine.dispose()
    return took, strategy.fills


def main() -> None:
    sides = AggressorSide.BUYER, AggressorSide.SELLER
    trades = np.load(sys.argv[1])[["ts_ns", "price", "qty", "side"]].tolist()
    ticks = [
        TradeTick(
            INSTRUMENT.id, Price(price / 1e8, 1), Quantity(qty / 1e8, 3), sides[side], TradeId(str(i)), ts, ts
        )
        for i, (ts, price, qty, side) in enumerate(trades)
    ]
    for _ in sys.stdin:
        print(*run(ticks), flush=True)


if __name__ == "__main__":
    main()
