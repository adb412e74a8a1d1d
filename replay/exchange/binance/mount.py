"""Puts Binance's paths on the server."""

from aiohttp import web

from tapewise.replay.exchange.binance.account import Account
from tapewise.replay.exchange.binance.gateway import BinanceRestApi
from tapewise.replay.exchange.binance.market import MarketData
from tapewise.replay.exchange.binance.settings import Settings
from tapewise.replay.exchange.binance.stops import Stops
from tapewise.replay.exchange.binance.streams import MarketStreams
from tapewise.replay.exchange.binance.trading import Trading
from tapewise.replay.exchange.binance.user_stream import UserStream
from tapewise.replay.exchange.binance.wallet import Wallet
from tapewise.replay.exchange.faults import Faults
from tapewise.replay.exchange.gateway import RestApi
from tapewise.replay.exchange.site import Site


def mount_binance(app: web.Application, site: Site, faults: Faults, listen_key_ttl_s: float) -> RestApi:
    gateway = BinanceRestApi(site, faults)
    user, market = UserStream(site, listen_key_ttl_s), MarketStreams(site)
    for part in (
        MarketData(gateway),
        Trading(gateway),
        Stops(gateway),
        Account(gateway),
        Settings(gateway),
        Wallet(gateway),
        user,
    ):
        gateway.mount(app, part.routes())
    for mode in ("ws{streams:.*}", "stream"):
        app.router.add_get(f"/private/{mode}", user.serve)
        app.router.add_get(f"/{{path:public|market}}/{mode}", market.serve)
        app.router.add_get(f"/{mode}", market.serve)
    site.stream_expirers.append(user.expire)
    return gateway
