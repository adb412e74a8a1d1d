"""Puts OKX's paths on the server."""

from functools import partial

from aiohttp import web

from tapewise.replay.exchange.faults import Faults
from tapewise.replay.exchange.gateway import RestApi
from tapewise.replay.exchange.okx.account import Account
from tapewise.replay.exchange.okx.gateway import OkxRestApi
from tapewise.replay.exchange.okx.market import MarketData
from tapewise.replay.exchange.okx.streams import Streams
from tapewise.replay.exchange.okx.trading import Trading
from tapewise.replay.exchange.site import Site


def mount_okx(app: web.Application, site: Site, faults: Faults) -> RestApi:
    gateway = OkxRestApi(site, faults)
    streams = Streams(site, gateway.swaps)
    for part in (MarketData(gateway), Trading(gateway), Account(gateway)):
        gateway.mount(app, part.routes())
    for access in ("public", "private", "business"):
        app.router.add_get(f"/ws/v5/{access}", partial(streams.serve, access))
    return gateway
