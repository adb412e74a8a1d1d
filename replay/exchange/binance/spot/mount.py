"""Puts Binance spot's paths on the server."""

from aiohttp import web

from tapewise.replay.exchange.binance.spot.gateway import SpotRestApi
from tapewise.replay.exchange.binance.spot.market import SpotMarketData
from tapewise.replay.exchange.binance.spot.streams import SpotMarketStreams, SpotUserStream
from tapewise.replay.exchange.binance.spot.trading import SpotTrading
from tapewise.replay.exchange.binance.wallet import Wallet
from tapewise.replay.exchange.faults import Faults
from tapewise.replay.exchange.gateway import RestApi
from tapewise.replay.exchange.site import Site


def mount_binance_spot(app: web.Application, site: Site, faults: Faults) -> RestApi:
    gateway, user, market = SpotRestApi(site, faults), SpotUserStream(site), SpotMarketStreams(site)
    for part in (SpotMarketData(gateway), SpotTrading(gateway), Wallet(gateway)):
        gateway.mount(app, part.routes())
    app.router.add_get("/ws-api/v3", user.serve)
    for mode in ("/ws{streams:.*}", "/stream"):
        app.router.add_get(mode, market.serve)
    site.stream_expirers.append(user.expire)
    return gateway
