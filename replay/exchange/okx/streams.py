"""OKX's three websockets. The business one carries both market data and the account's stops."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from aiohttp import web

from tapewise.replay.exchange.listing import MARGIN_ASSET, Levels, Listing, Print
from tapewise.replay.exchange.okx import shapes
from tapewise.replay.exchange.okx.account import balance_row, position_row
from tapewise.replay.exchange.okx.gateway import WINDOW_MS
from tapewise.replay.exchange.okx.market import funding_row, mark_row, trade_row
from tapewise.replay.exchange.okx.swaps import Swap, Swaps
from tapewise.replay.exchange.records import ExchangeOrder, Fill, Income
from tapewise.replay.exchange.site import Site
from tapewise.replay.exchange.sockets import Peer
from tapewise.replay.exchange.wire import Json, Refusal, ms

_MARKET_CHANNELS = dict.fromkeys(("trades", "books", "mark-price", "funding-rate"), "public") | {
    "trades-all": "business"
}
_ACCOUNT_CHANNELS = dict.fromkeys(("orders", "account", "positions"), "private") | {
    "balance_and_position": "private",
    "liquidation-warning": "private",
    "orders-algo": "business",
}
_SECONDS = re.compile(r"[0-9]{1,12}(\.[0-9]*)?")
_EVENT_TYPES = {"trade": "filled", "liquidation": "liquidation", "funding": "funding_fee"}
_BOOK_DEPTH = 100_000  # the updates are not cut to a depth, so neither is the snapshot


class Streams:
    def __init__(self, site: Site, swaps: Swaps) -> None:
        self._site, self._hub, self._core, self._swaps = site, site.hub, site.core, swaps
        site.core.listeners.append(self)
        site.core.ledger.listeners.append(self._on_report)
        site.core.ledger.income_listeners.append(self._on_income)
        site.margin_callers.append(self._call_margin)

    async def serve(self, access: str, request: web.Request) -> web.StreamResponse:
        on_message = partial(self._on_message, access)
        is_private = access == "private" or (access == "business" and self._hub.is_down(private=False))
        return await self._hub.serve(request, lambda peer: None, on_message, is_private=is_private)

    def on_print(self, listing: Listing, trade: Print) -> None:
        swap = self._swaps[listing.name]
        self._publish("trades-all", swap, lambda: trade_row(swap, trade))
        self._publish(
            "trades", swap, lambda: trade_row(swap, trade) | {"count": "1", "seqId": trade.trade_id}
        )

    def on_book(self, listing: Listing, bids: Levels, asks: Levels) -> None:
        swap = self._swaps[listing.name]
        self._publish(
            "books", swap, lambda: self._book(swap, bids, asks, listing.book_version - 1), action="update"
        )

    def on_mark(self, listing: Listing) -> None:
        swap = self._swaps[listing.name]
        self._publish("mark-price", swap, lambda: mark_row(self._core, swap))
        self._publish("funding-rate", swap, lambda: funding_row(self._core, swap))

    def _on_message(self, access: str, peer: Peer, message: Any) -> None:
        try:
            match message:
                case "ping":
                    peer.send(b"pong")
                case {"op": "login", "args": [dict(proof)]}:
                    self._log_in(peer, {name: str(value) for name, value in proof.items()})
                case {"op": "subscribe" | "unsubscribe" as op, "args": [*topics]}:
                    for topic in topics:
                        self._subscribe(access, peer, op, topic)
                case _:
                    raise Refusal(60012, "Illegal request")
        except Refusal as refusal:
            peer.reply(
                {"event": "error", "code": str(refusal.code), "msg": refusal.message, "connId": "local"}
            )

    def _log_in(self, peer: Peer, proof: dict[str, str]) -> None:
        site, sent = self._site, proof.get("timestamp", "")
        if not site.knows_key(proof.get("apiKey", "")):
            raise Refusal(60005, "Invalid apiKey")
        if not site.knows_password(proof.get("passphrase", "")):
            raise Refusal(60024, "Wrong passphrase")
        if not _SECONDS.fullmatch(sent) or abs(site.server_ms() - float(sent) * 1_000) > WINDOW_MS:
            raise Refusal(60006, "Timestamp request expired")
        if not site.signed(f"{sent}GET/users/self/verify".encode(), proof.get("sign", ""), in_base64=True):
            raise Refusal(60007, "Invalid sign")
        peer.is_authenticated = True
        peer.reply({"event": "login", "code": "0", "msg": "", "connId": "local"})

    def _subscribe(self, access: str, peer: Peer, op: str, asked: Any) -> None:
        channel = str(asked.get("channel")) if isinstance(asked, dict) else ""
        if (_MARKET_CHANNELS | _ACCOUNT_CHANNELS).get(channel) != access:
            raise Refusal(60018, f"Wrong URL or channel: {channel[:40]} doesn't exist.")
        swap = self._swaps.named(asked.get("instId"))
        if swap is None and (channel in _MARKET_CHANNELS or "instId" in asked):
            raise Refusal(60018, "Wrong URL or channel: the instId doesn't exist.")
        if channel in _ACCOUNT_CHANNELS and not peer.is_authenticated:
            raise Refusal(60011, "Please log in")
        peer.is_private = channel in _ACCOUNT_CHANNELS  # for the faults, a socket is what it is used for
        if self._hub.is_down(private=peer.is_private):
            peer.cut()
            return
        peer.reply({"event": op, "arg": asked, "connId": "local"})
        if op == "unsubscribe":
            self._hub.unsubscribe(peer, _topic(channel, swap))
        elif channel in _ACCOUNT_CHANNELS:
            self._hub.subscribe(peer, _topic(channel, swap))
        elif swap:
            self._site.player.note_client()
            if self._hub.subscribe(peer, _topic(channel, swap)):
                self._greet(peer, channel, swap)

    def _greet(self, peer: Peer, channel: str, swap: Swap) -> None:
        head = {"arg": {"channel": channel, "instId": swap.name}}
        if channel == "books":
            book = self._book(swap, *swap.listing.top(_BOOK_DEPTH), -1)
            peer.reply(head | {"action": "snapshot", "data": [book]})
        elif channel == "funding-rate":
            peer.reply(head | {"data": [funding_row(self._core, swap)]})

    def _book(self, swap: Swap, bids: Levels, asks: Levels, previous: int) -> Json:
        numbers = {"checksum": 0, "prevSeqId": previous, "seqId": swap.listing.book_version}
        return {
            "bids": swap.levels(bids),
            "asks": swap.levels(asks),
            "ts": str(ms(self._core.now_ns)),
        } | numbers

    def _on_report(self, order: ExchangeOrder, fill: Fill | None) -> None:
        swap = self._swaps[order.symbol]
        if shapes.is_order(order) and (fill is None or fill.kind != "funding"):
            self._publish("orders", swap, lambda: shapes.order_row(order, swap, fill))
        if order.stop_type:
            self._publish("orders-algo", swap, lambda: shapes.stop_row(order, swap))
        if fill:
            self._publish("positions", swap, lambda: position_row(self._site, swap))
            self._publish_balance(_EVENT_TYPES[fill.kind], fill.ts_ns)

    def _on_income(self, income: Income) -> None:
        self._publish_balance(shapes.INCOME_NAMES.get(income.kind, shapes.TRANSFER_NAMES)[1], income.ts_ns)

    def _publish_balance(self, event_type: str, ts_ns: int) -> None:
        def change() -> Json:
            cash = {"ccy": MARGIN_ASSET, "cashBal": balance_row(self._core)["details"][0]["cashBal"]}
            return {"pTime": str(ms(ts_ns)), "eventType": event_type, "balData": [cash], "posData": []}

        self._publish("balance_and_position", None, change)
        self._publish("account", None, lambda: balance_row(self._core))

    def _call_margin(self) -> None:
        for swap in self._swaps.values():
            if self._core.market(swap.listing).position.qty:
                self._publish("liquidation-warning", swap, partial(position_row, self._site, swap))

    def _publish(self, channel: str, swap: Swap | None, row: Callable[[], Json], **more: str) -> None:
        """To those who asked for that swap, and to those who asked for all."""
        for each in (swap, None) if swap else (None,):
            if (topic := _topic(channel, each)) in self._hub.subscribers:
                which = {"instId": each.name} if each else {"instType": "SWAP"} if swap else {}
                self._hub.publish(topic, {"arg": {"channel": channel, **which}, **more, "data": [row()]})


def _topic(channel: str, swap: Swap | None) -> str:
    return f"okx {channel} {swap.name if swap else ''}"
