"""What real venues do to their clients: scripted by name, or drawn from a seed."""

import asyncio
import random
import time
from collections import deque
from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import Any, Literal, TypeAlias, get_args

from pydantic import Field

from tapewise.replay.exchange.conditions import CONDITIONS, Condition, bring_about
from tapewise.replay.exchange.records import ExchangeOrder, IncomeKind
from tapewise.replay.exchange.site import Site
from tapewise.venue.engine.funding import settle_funding
from tapewise.venue.engine.liquidation import _liquidate
from tapewise.venue.errors import InputError
from tapewise.venue.events import Kind
from tapewise.venue.messages import BUY, SELL, Event
from tapewise.venue.units import MAX_AMOUNT, SCALE, to_units
from tapewise.venue.validation import Settings, explained

RequestKind: TypeAlias = Literal["order", "cancel", "query"]
_MAX_ARMED, _MAX_DRAWN, _MAX_LOGGED = 1_000, 4, 10_000

# Each fault's options, with their defaults. One with `on` waits for a request of that kind.
_NEXT_ORDER = {"on": "order", "times": 1}
FAULTS: dict[str, dict[str, Any]] = {
    "reply_503": _NEXT_ORDER,
    "reply_timeout": _NEXT_ORDER | {"seconds": 15},
    "reply_cut": _NEXT_ORDER,
    "reply_empty": _NEXT_ORDER,
    "reply_reset": _NEXT_ORDER,
    "request_lost": _NEXT_ORDER,
    "request_late": _NEXT_ORDER | {"seconds": 1},
    "event_before_reply": _NEXT_ORDER,
    "not_found": _NEXT_ORDER | {"seconds": 1},
    "refusal": _NEXT_ORDER | {"code": None},
    "cancel_race": {"on": "cancel", "times": 1},
    "rate_limit": {"on": "any", "times": 1, "seconds": 1},
    "private_down": {"seconds": 1},
    "public_down": {"seconds": 1},
    "listen_key_expiry": {"silent": False},
    "silent_subscription": {"times": 1},
    "stream_stall": {},
    "burst": {"rows": 20_000},
    "repeat": {"times": 10},
    "bad_print": {"symbol": None},
    "clock_drift": {"seconds": 30},
    "liquidation": {},
    "margin_call": {},
    "funding": {"seconds": 0},
    "income": {"kind": "referral", "amount": 0.025, "seconds": 0},
    "fee_currency": {"times": 1},
    "hedge_mode": {"enabled": True},
    "foreign_order": {"symbol": None, "side": "buy", "price": None, "qty": None},
}
_ONLY_ON_PERPETUALS = {"liquidation", "margin_call", "funding", "hedge_mode"}
_ONLY_ON_PERPETUALS |= {"funding_interval", "named_events_only", "account_kind", "fee_tax"}
_RARE = {"liquidation": 0.1, "hedge_mode": 0.1, "foreign_order": 0.5, "stream_stall": 0.3, "margin_call": 0.3}


class Fault(Settings):
    name: str
    on: RequestKind | Literal["any"] | None = None
    times: int = Field(default=1, ge=1, le=10**6)
    seconds: float = Field(default=0, ge=-86_400, le=86_400)
    rows: int = Field(default=0, ge=0, le=100_000)
    code: int | None = None
    kind: IncomeKind = "referral"
    amount: float = Field(default=0, ge=-MAX_AMOUNT, le=MAX_AMOUNT)
    silent: bool = False
    enabled: bool = True
    symbol: str | None = None
    side: Literal["buy", "sell"] = "buy"
    price: float | None = Field(default=None, ge=1 / SCALE, le=MAX_AMOUNT)
    qty: float | None = Field(default=None, ge=1 / SCALE, le=MAX_AMOUNT)


class Faults:
    def __init__(self, site: Site) -> None:
        self.log: deque[str] = deque(maxlen=_MAX_LOGGED)  # those that have struck
        self.calls_while_limited = 0
        self.on_strike: Callable[[str], object] = lambda name: None
        self._site = site
        self._armed: dict[int, tuple[Fault, int]] = {}
        self._drawing: asyncio.Task[None] | None = None

    def inject(self, name: str, /, **options: Any) -> None:
        defaults = FAULTS.get(name, CONDITIONS.get(name))
        if defaults is None:
            raise InputError(f"unknown fault {name!r}: choose from {', '.join([*FAULTS, *CONDITIONS])}")
        if not self._applies(name):
            kind = "a spot account" if self._site.core.is_spot else "an account of perpetuals"
            raise InputError(f"fault {name} cannot happen to {kind}")
        if unknown := options.keys() - defaults.keys():
            known = ", ".join(defaults) or "none"
            raise InputError(f"fault {name} has no option {min(unknown)!r}; its options: {known}")
        if name in CONDITIONS:
            with explained(Condition, f"fault {name}"):
                condition = Condition(name=name, **defaults | options)
            bring_about(condition, self._site)
            self._note(name)
            return
        with explained(Fault, f"fault {name}"):
            fault = Fault(name=name, **defaults | options)
        if "on" not in defaults:
            self._strike(fault)
            self._note(name)
        else:
            self._armed[id(fault)] = fault, fault.times
            self._keep_armed(_MAX_ARMED)

    def _take(self, kind: RequestKind) -> Fault | None:
        """The oldest fault that waits for such a request."""
        for key, (fault, left) in self._armed.items():
            if fault.on in (kind, "any"):
                self._armed[key] = fault, left - 1
                if left == 1:
                    del self._armed[key]
                self._note(fault.name)
                return fault
        return None

    def start_random(self, seed: int, every_s: float = 0.5, names: Iterable[str] | None = None) -> None:
        """The seed fixes the faults, their options and their times; not which request each one meets."""
        self.stop_random()
        names = list(filter(self._applies, names or FAULTS))
        self._drawing = asyncio.create_task(self._draw(random.Random(seed), every_s, names))

    def stop_random(self) -> None:
        if self._drawing:
            self._drawing.cancel()

    def clear(self) -> None:
        """End every fault that can be ended."""
        site = self._site
        self.stop_random()
        self._armed.clear()
        site.throttled_until = site.clock_offset_s = 0.0
        site.is_hedged = site.is_country_blocked = False
        ledger = site.core.ledger
        ledger.fills_to_pay_in_fee_asset = 0
        site.hub.recover()
        for order in (*ledger.orders.values(), *(fill.order for fill in ledger.fills)):
            order.hidden_until = 0.0
        for income in ledger.incomes:
            income.hidden_until = 0.0

    async def _draw(self, chance: random.Random, every_s: float, names: list[str]) -> None:
        while self._site.player.awaits_client:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        while True:
            await asyncio.sleep(chance.expovariate(1 / every_s))
            name = chance.choices(names, [_RARE.get(name, 1.0) for name in names])[0]
            options: dict[str, Any] = {}
            if name.startswith(("reply_", "request_")):
                options["on"] = chance.choices(["order", "cancel", "query"], [3, 1, 1])[0]
            elif name == "burst":
                options["rows"] = chance.randint(50, 500)
            elif name == "clock_drift":
                options["seconds"] = chance.choice([-20, -3, 0, 0, 20])
            elif name == "funding":
                options["seconds"] = chance.choice([0, 2])
            elif name == "income":
                options = {"kind": chance.choice(get_args(IncomeKind)), "seconds": chance.choice([0, 2])}
                options["amount"] = chance.choice([-0.5, -0.025, 0.025, 0.5])
            elif name == "hedge_mode":
                self._site.set_timer(name, 2.0, lambda: setattr(self._site, "is_hedged", False))
            self.inject(name, **options)
            self._keep_armed(_MAX_DRAWN)  # else after an idle hour, no request would get through

    def _applies(self, name: str) -> bool:
        return name not in _ONLY_ON_PERPETUALS if self._site.core.is_spot else name != "coins"

    def _keep_armed(self, most: int) -> None:
        for key in list(self._armed)[:-most]:
            del self._armed[key]

    def _note(self, name: str) -> None:
        self.log.append(name)
        self.on_strike(name)

    def _strike(self, fault: Fault) -> None:
        site, core, hub = self._site, self._site.core, self._site.hub
        match fault.name:
            case "private_down" | "public_down":
                hub.take_down(private=fault.name == "private_down", seconds=fault.seconds)
            case "listen_key_expiry":
                for expire in site.stream_expirers:
                    expire(fault.silent)
            case "silent_subscription":
                hub.subscriptions_to_ignore += fault.times
            case "stream_stall":
                for peer in hub.peers:
                    peer.is_mute = not peer.is_private
            case "burst":
                site.player.skip(fault.rows)
            case "repeat":
                hub.messages_to_repeat += fault.times
            case "bad_print":
                listing = core.listing(fault.symbol)
                core.announce(listing, Event(core.now_ns, listing.symbol_id, Kind.TRADE, 0, 0, 0, 0))
            case "clock_drift":
                site.clock_offset_s = fault.seconds
            case "liquidation" if core.has_position:
                _liquidate(core.venue)
            case "margin_call":
                for call in site.margin_callers:
                    call()
            case "funding":
                self._settle_funding(late_s=fault.seconds)
            case "income":
                symbol = core.listing(None).name if fault.kind in ("special_funding", "insurance") else ""
                core.ledger.add_income(fault.kind, symbol, fault.amount, core.venue.now_ns, fault.seconds)
            case "fee_currency":
                core.ledger.fills_to_pay_in_fee_asset += fault.times
                core.ledger.fee_asset_balance = core.ledger.fee_asset_balance or 10.0
            case "hedge_mode":
                site.is_hedged = fault.enabled
            case "foreign_order":
                core.place(self._foreign_order(fault))
        core.take_reports()

    def _settle_funding(self, late_s: float) -> None:
        core, fills = self._site.core, self._site.core.ledger.fills
        last_id = fills[-1].fill_id if fills else 0
        for market in core.venue.markets:
            market.funding.next_ns = core.venue.next_funding_ns = core.venue.now_ns
        settle_funding(core.venue, core.venue.now_ns)
        core.take_reports()
        for fill in takewhile(lambda fill: fill.fill_id > last_id, reversed(fills)):
            fill.order.hidden_until = time.monotonic() + late_s

    def _foreign_order(self, fault: Fault) -> ExchangeOrder:
        """By default it rests a fifth away from the last price, at the smallest size allowed."""
        listing, side = self._site.core.listing(fault.symbol), BUY if fault.side == "buy" else SELL
        far = max(listing.last_price * (5 - side) // 5 // listing.tick, 1) * listing.tick
        price = to_units(fault.price, "price") if fault.price else far
        smallest = (int(listing.min_notional * SCALE * SCALE / price) // listing.lot + 1) * listing.lot
        qty = to_units(fault.qty or min(smallest / SCALE, MAX_AMOUNT), "qty")
        client_id = f"web_{len(self._site.core.ledger.orders)}"
        return ExchangeOrder(client_id, listing.name, side, price, qty, is_foreign=True)
