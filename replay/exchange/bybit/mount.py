"""Puts Bybit's paths on the server."""

from aiohttp import web

from tapewise.replay.exchange.bybit.account import Account
from tapewise.replay.exchange.bybit.gateway import BybitRestApi
from tapewise.replay.exchange.bybit.market import MarketData
from tapewise.replay.exchange.bybit.streams import MarketStreams, UserStream
from tapewise.replay.exchange.bybit.trading import Trading
from tapewise.replay.exchange.faults import Faults
from tapewise.replay.exchange.gateway import RestApi
from tapewise.replay.exchange.site import Site


def mount_bybit(app: web.Application, site: Site, faults: Faults) -> RestApi:
    gateway, user = BybitRestApi(site, faults), UserStream(site)
    for part in (MarketData(gateway), Trading(gateway), Account(gateway), user):
        gateway.mount(app, part.routes())
    app.router.add_get("/v5/private", user.serve)
    app.router.add_get("/v5/public/linear", MarketStreams(site).serve)
    site.stream_expirers.append(user.expire)
    return gateway
