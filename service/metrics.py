"""`/metrics`. Figures are read when Prometheus asks, so the trading path pays nothing for them."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.aiohttp import make_aiohttp_handler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from tapewise.service.session import Session
from tapewise.venue.errors import RunError
from tapewise.venue.units import SECOND_NS


class _SessionCollector(Collector):
    def __init__(self, session: Session) -> None:
        self._session = session

    def collect(self) -> Iterator[Metric]:
        summary = self._session.summary()
        for name, text in (
            ("trades", "Market trades shown to the Runner."),
            ("orders", "Orders sent."),
            ("cancels", "Cancels sent."),
            ("fills", "Fills received."),
            ("liquidations", "Liquidations of the account."),
        ):
            yield CounterMetricFamily(f"tapewise_{name}", text, summary[name])
        for name, value, text in (
            ("wallet", summary["equity"], "The deposit plus realised PnL, less fees and funding."),
            ("equity", summary["equity_at_mark"], "The wallet plus unrealised PnL."),
            ("fees_paid", summary["fees"], "Fees paid, less rebates."),
            ("funding_paid", summary["funding"], "Funding paid, less funding earned."),
            ("bus_depth_events", self._session.bus.depth, "Events that wait on the bus."),
            (
                "event_timestamp_seconds",
                summary["last_ts_ns"] / SECOND_NS,
                "The time of the latest market event.",
            ),
        ):
            yield GaugeMetricFamily(f"tapewise_{name}", text, value)
        rejects = CounterMetricFamily("tapewise_rejects", "Orders rejected.", labels=["reason"])
        for reason, count in summary["reject_reasons"].items():
            rejects.add_metric([reason], count)
        positions = GaugeMetricFamily("tapewise_position", "Signed, in the base asset.", labels=["symbol"])
        for symbol, qty in summary["positions"].items():
            positions.add_metric([symbol], qty)
        yield from (rejects, positions)


@asynccontextmanager
async def serving_metrics(session: Session, host: str, port: int) -> AsyncIterator[str]:
    """Yields the URL. Port 0 takes a free one."""
    registry = CollectorRegistry()
    registry.register(_SessionCollector(session))
    ProcessCollector(registry=registry)
    app = web.Application()
    app.router.add_get("/metrics", make_aiohttp_handler(registry))
    server = web.AppRunner(app, access_log=None, shutdown_timeout=1.0)
    await server.setup()
    try:
        try:
            await web.TCPSite(server, host, port).start()
        except OSError as error:
            raise RunError(
                f"cannot serve metrics on {host}:{port}: {error.strerror}. Choose another --port"
            ) from None
        yield f"http://{host}:{server.addresses[0][1]}/metrics"
    finally:
        await server.cleanup()
