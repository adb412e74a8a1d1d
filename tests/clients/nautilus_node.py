"""A NautilusTrader node whose adapter is pointed at the server, and its log."""

import asyncio
import os
import re
import uuid
from collections import defaultdict
from contextlib import asynccontextmanager

from nautilus_trader.adapters import binance, bybit
from nautilus_trader.adapters.bybit import factories as bybit_factories
from nautilus_trader.common.component import Logger, init_logging
from nautilus_trader.common.enums import LogLevel
from nautilus_trader.config import (
    InstrumentProviderConfig,
    LiveExecEngineConfig,
    StrategyConfig,
    TradingNodeConfig,
)
from nautilus_trader.core import nautilus_pyo3
from nautilus_trader.live.node import TradingNode
from nautilus_trader.model.identifiers import InstrumentId
from nautilus_trader.trading.strategy import Strategy

from serving import KEY, SECRET, until

INSTRUMENTS = {
    "BINANCE": InstrumentId.from_str("BTCUSDT-PERP.BINANCE"),
    "BYBIT": InstrumentId.from_str("BTCUSDT-LINEAR.BYBIT"),
}


def start_logging():
    """Once a process. The log lasts as long as what this returns."""
    os.environ["RUST_LOG"] = "warn"
    nautilus_pyo3.init_tracing()  # its sockets and HTTP client have a log of their own
    return init_logging(level_stdout=LogLevel.WARNING, colors=False)


class Log:
    """Rust writes it, from another thread, straight to the process's output."""

    def __init__(self, capfd):
        self._capfd = capfd

    async def take(self):
        """The warnings and errors since the last call, oldest first."""
        marker = uuid.uuid4().hex
        Logger("check").warning(marker)
        # Only peek until then: `readouterr` empties the file, and loses what is written meanwhile.
        await until(lambda: marker.encode() in os.pread(1, os.fstat(1).st_size, 0))
        out, err = self._capfd.readouterr()
        text = err + out
        entries = re.split(r"^(?=\S*\d{4}-\d\d-\d\dT)", text, flags=re.MULTILINE)
        # At its stop, a node warns of the orders and the position that a check leaves open.
        harmless = re.compile(rf"{marker}|Cache: Residual (LimitOrder|Position)\(")
        return sorted(entry.strip() for entry in entries if entry.strip() and not harmless.search(entry))


class Listener(Strategy):
    """Keeps all that it hears, by the name of its class."""

    def __init__(self, instrument_id):
        super().__init__(StrategyConfig(external_order_claims=[instrument_id]))
        self.instrument_id, self.heard = instrument_id, defaultdict(list)

    def on_start(self):
        """Left to the base class, this logs a warning."""

    on_stop = on_start

    def keep(self, news):
        self.heard[type(news).__name__.removeprefix("Binance")].append(news)

    on_trade_tick = on_quote_tick = on_mark_price = on_funding_rate = keep
    on_historical_data = on_order_event = keep


def _binance(server, route):
    """This version predates Binance's split of its streams, so each client is given its route."""
    common = _common(server) | {"account_type": binance.BinanceAccountType.USDT_FUTURES}
    data = {"base_url_ws": server.socket_url + route, "use_agg_trade_ticks": route == "/market"}
    return (
        binance.BinanceDataClientConfig(**common, **data),
        binance.BinanceExecClientConfig(
            **common, base_url_ws=server.socket_url + "/private", futures_leverages={"BTCUSDT": 10}
        ),
        binance.BinanceLiveDataClientFactory,
        binance.BinanceLiveExecClientFactory,
    )


def _bybit(server, route):
    # The data client's configuration has no address for its socket.
    bybit_factories.get_ws_base_url_public = lambda **_: server.socket_url + "/v5/public/linear"
    common = _common(server) | {"product_types": [bybit.BybitProductType.LINEAR]}
    return (
        bybit.BybitDataClientConfig(**common),
        bybit.BybitExecClientConfig(**common, base_url_ws_private=server.socket_url + "/v5/private"),
        bybit.BybitLiveDataClientFactory,
        bybit.BybitLiveExecClientFactory,
    )


def _common(server):
    provider = InstrumentProviderConfig(load_all=True)
    return {
        "api_key": KEY,
        "api_secret": SECRET,
        "base_url_http": server.url,
        "instrument_provider": provider,
    }


@asynccontextmanager
async def running_node(server, venue, route=""):
    """Its strategy, once the node has connected and reconciled."""
    adapter = _binance if venue == "BINANCE" else _bybit
    data, execution, data_factory, execution_factory = adapter(server, route)
    config = TradingNodeConfig(
        data_clients={venue: data},
        exec_clients={venue: execution},
        # By the wall clock, every order on an old tape is overdue.
        exec_engine=LiveExecEngineConfig(inflight_check_interval_ms=0),
        timeout_connection=15,
        timeout_post_stop=0,
    )
    node = TradingNode(config, asyncio.get_running_loop())
    node.add_data_client_factory(venue, data_factory)
    node.add_exec_client_factory(venue, execution_factory)
    node.build()
    node.trader.add_strategy(strategy := Listener(INSTRUMENTS[venue]))
    try:
        await node.kernel.start_async()
        assert strategy.is_running
        await until(lambda: server.record()["subscriptions"] >= 3)  # the account's
        yield strategy
    finally:
        await node.stop_async()
        await until(lambda: not server.record()["sockets"])
