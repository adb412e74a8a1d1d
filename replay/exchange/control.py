"""`/tapewise/...`: steering the server over HTTP, from this machine only."""

import ipaddress
from collections.abc import Awaitable, Callable

from aiohttp import web

from tapewise.replay.exchange.faults import Faults
from tapewise.replay.exchange.listing import Listing, Print
from tapewise.replay.exchange.records import ExchangeOrder, Fill
from tapewise.replay.exchange.site import Site
from tapewise.replay.exchange.wire import BadParameter, Json, Parameters
from tapewise.replay.source import UNITS
from tapewise.replay.tape import Tape
from tapewise.venue.errors import InputError
from tapewise.venue.messages import REASON_NAMES, SIDE_NAMES, TYPE_NAMES

_MAX_STEP_ROWS = 100_000
_RECORD_PRINTS, _RECORD_LEVELS = 1_000, 50


class Control:
    def __init__(self, site: Site, faults: Faults, tape: Tape) -> None:
        self._player, self._core, self._hub = site.player, site.core, site.hub
        self._faults, self._tape = faults, tape

    def mount(self, app: web.Application) -> None:
        app.router.add_get("/tapewise/status", self._handler_of(lambda given: None))
        app.router.add_get("/tapewise/record", self._handler_of(self._record))
        for name, action in (
            ("pause", lambda given: self._player.pause()),
            ("play", self._play),
            ("seek", self._seek),
            ("step", lambda given: self._player.skip(given.integer("rows", 1, 1, _MAX_STEP_ROWS))),
            ("fault", lambda given: self._faults.inject(given.pop("name", ""), **given)),
        ):
            app.router.add_post(f"/tapewise/{name}", self._handler_of(action))

    def status(self) -> Json:
        player, core = self._player, self._core
        state = "playing" if player.is_playing else "waiting" if player.awaits_client else "paused"
        return {
            "state": "ended" if player.has_ended else state,
            "speed": player.speed,
            "loop": core.cursor.looping,
            "ts_ns": core.now_ns,
            "shift_ns": core.cursor.shift_ns,
            "rows": core.rows_released,
            "sockets": len(self._hub.peers),
            "subscriptions": sum(map(len, self._hub.subscribers.values())),
            "orders": len(core.ledger.orders),
            "open_orders": len(core.ledger.working),
            "fills": sum(fill.kind != "funding" for fill in core.ledger.fills),
            "faults": len(self._faults.log),
            "positions": core.positions(),
            "balances": core.balances(),
        }

    def _handler_of(
        self, action: Callable[[Parameters], Json | None]
    ) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            # A browser sends an Origin, and no web page may steer the server.
            if not is_loopback(request.remote or "") or "Origin" in request.headers:
                return web.json_response({"error": "only programs on this machine may do that"}, status=403)
            form = {name: str(value) for name, value in (await request.post()).items()}
            try:
                return web.json_response(action(Parameters(form | dict(request.query))) or self.status())
            except InputError as error:
                return web.json_response({"error": str(error)}, status=400)
            except BadParameter as error:
                return web.json_response({"error": f"`{error.name}` is missing or not valid"}, status=400)

        return handle

    def _play(self, given: Parameters) -> None:
        looping = given.flag("loop") if "loop" in given else self._core.cursor.looping
        self._player.play(given.units("speed") / UNITS if "speed" in given else None)
        self._core.cursor.looping = looping

    def _seek(self, given: Parameters) -> None:
        from tapewise.replay.lookup import find_time  # brings polars

        # A query reads the plus of +10m as a space.
        text = given.text("to")
        self._player.seek(find_time(self._tape, "+" + text[1:] if text[0] == " " else text, "`to`"))

    def _record(self, given: Parameters) -> Json:
        ledger = self._core.ledger
        return self.status() | {
            "orders": [_order_row(order) for order in ledger.orders.values()],
            "fills": [_fill_row(fill) for fill in ledger.fills],
            "incomes": [{"kind": i.kind, "amount": i.amount, "ts_ns": i.ts_ns} for i in ledger.incomes],
            "faults": list(self._faults.log),
            "markets": {name: self._market_row(listing) for name, listing in self._core.listings.items()},
        }

    def _market_row(self, listing: Listing) -> Json:
        sides = [
            [[price / UNITS, qty / UNITS] for price, qty in side] for side in listing.top(_RECORD_LEVELS)
        ]
        trades = [_print_row(trade) for trade in listing.latest_prints(_RECORD_PRINTS)]
        mark = self._core.market(listing).mark / UNITS
        return {"mark": mark, "bids": sides[0], "asks": sides[1], "trades": trades}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _print_row(trade: Print) -> Json:
    terms = {"side": "buy" if trade.is_buy else "sell", "price": trade.price / UNITS}
    return {"trade_id": trade.trade_id, "ts_ns": trade.ts_ns, **terms, "quantity": trade.qty / UNITS}


def _order_row(order: ExchangeOrder) -> Json:
    row = _terms(order, order.price, order.qty) | {
        "type": TYPE_NAMES[order.type],
        "reduce_only": order.reduce_only,
    }
    return row | {"filled": order.filled / UNITS, "state": order.state, "reason": REASON_NAMES[order.reason]}


def _fill_row(fill: Fill) -> Json:
    names = ("fill_id", "kind", "ts_ns", "fee", "fee_asset", "is_maker")
    return _terms(fill.order, fill.price, fill.qty) | {name: getattr(fill, name) for name in names}


def _terms(order: ExchangeOrder, price: int, qty: int) -> Json:
    ids = {"order_id": order.order_id, "client_id": order.client_id, "symbol": order.symbol}
    return ids | {"side": SIDE_NAMES[order.side], "price": price / UNITS, "quantity": qty / UNITS}
