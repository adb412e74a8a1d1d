"""Puts Binance's paths on the server."""

from aiohttp import web

from tapewise.replay.exchange.binance.account import Account
from tapewise.replay.exchange.binance.gateway import BinanceGateway
from tapewise.replay.exchange.binance.market import MarketData
from tapewise.replay.exchange.binance.streams import MarketStreams, UserStream
from tapewise.replay.exchange.binance.trading import Trading
from tapewise.replay.exchange.faults import Faults
from tapewise.replay.exchange.gateway import Gateway
from tapewise.replay.exchange.site import Site


def mount_binance(app: web.Application, site: Site, faults: Faults, listen_key_ttl_s: float) -> Gateway:
    gateway = BinanceGateway(site, faults)
    user, market = UserStream(site, listen_key_ttl_s), MarketStreams(site)
    for part in (MarketData(gateway), Trading(gateway), Account(gateway), user):
        gateway.mount(app, part.routes())
    app.router.add_get("/private/ws{streams:.*}", user.serve)
    app.router.add_get("/{path:public|market}/ws{streams:.*}", market.serve)
    app.router.add_get("/ws{streams:.*}", market.serve)
    site.stream_expirers.append(user.expire)
    return gateway
