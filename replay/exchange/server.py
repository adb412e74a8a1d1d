"""A tape, served as an exchange."""

import asyncio
import os
import time
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from aiohttp import web

from tapewise.replay.exchange.binance.mount import mount_binance
from tapewise.replay.exchange.binance.spot.mount import mount_binance_spot
from tapewise.replay.exchange.bybit.mount import mount_bybit
from tapewise.replay.exchange.control import Control
from tapewise.replay.exchange.core import ExchangeCore
from tapewise.replay.exchange.faults import Faults
from tapewise.replay.exchange.history import load_history
from tapewise.replay.exchange.okx.mount import mount_okx
from tapewise.replay.exchange.player import Player
from tapewise.replay.exchange.records import ExchangeOrder, Fill
from tapewise.replay.exchange.site import Site
from tapewise.replay.exchange.sockets import Hub
from tapewise.replay.rules import instruments_of
from tapewise.replay.tape import Tape, TapeLike
from tapewise.venue.errors import InputError, RunError
from tapewise.venue.events import EVENT, Events
from tapewise.venue.instruments import Instrument
from tapewise.venue.messages import Event
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import MAX_TIME_NS, positive_units, time_ns, whole_number

_MAX_REQUEST_BYTES = 64 << 10


class LocalExchange:
    """Enter it with `async with`. It starts paused, and takes the stack over. docs/serve.md has the rest."""

    def __init__(
        self,
        tape: TapeLike,
        stack: VenueStack | None = None,
        *,
        instruments: Iterable[Instrument] | None = None,
        host: str = "127.0.0.1",
        port: int = 0,
        api_key: str | None = None,
        api_secret: str | None = None,
        api_password: str | None = None,
        rate_limits: bool = True,
        listen_key_ttl_s: float = 3_600.0,
        shift_ns: int = 0,
        start_ns: int | None = None,
        history_ns: int = 0,
    ) -> None:
        if (api_key is None) != (api_secret is None) or "" in (api_key, api_secret):
            raise InputError("give both an API key and its secret, or neither to accept any")
        self.url = ""
        self.stack = stack or VenueStack.binance_um_futures()
        self._address = host, whole_number(port, "the port", 0, 65_535)
        if (tape := Tape.open(tape)).candle_ns:
            raise InputError("the local exchange plays trades, and this tape has only candles")
        instruments = instruments or instruments_of(tape, self.stack.profile)
        self._core = ExchangeCore(tape, self.stack, instruments, shift_ns)
        self._player = Player(self._core)
        self._begin(tape, start_ns, whole_number(history_ns, "history_ns", 0, MAX_TIME_NS))
        self._site = Site(self._core, self._player, Hub(), api_key, api_secret, rate_limits, api_password)
        self.faults = Faults(self._site)
        app = web.Application(client_max_size=_MAX_REQUEST_BYTES)
        parts = app, self._site, self.faults
        if self._core.is_spot:
            self._gateways = [mount_binance_spot(*parts)]
        else:
            okx = mount_okx(*parts)  # first, as Binance's streams take any path under /ws
            self._gateways = [mount_binance(*parts, listen_key_ttl_s), mount_bybit(*parts), okx]
        self._control = Control(self._site, self.faults, tape)
        self._control.mount(app)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05, auto_decompress=False)

    def _begin(self, tape: Tape, start_ns: int | None, history_ns: int) -> None:
        core = self._core
        if start_ns is None and not history_ns:
            return
        if start_ns is None:
            start_ns = core.cursor.first_ns - core.cursor.shift_ns + history_ns
        start_ns = time_ns(start_ns, "the start")
        core.cursor.seek(start_ns, core.cursor.first_ns)
        if history_ns:
            load_history(core, tape.slice(start_ns - history_ns, start_ns))
        self._player.skip_silence()

    async def __aenter__(self) -> Self:
        host, port = self._address
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, host, port).start()
        except (OSError, UnicodeError) as error:
            await self._runner.cleanup()
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number > 0 else "there is no such host"
            raise RunError(
                f"cannot listen on {host}:{port}: {cause}. Choose another --port or --host"
            ) from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._runner.addresses[0][1]}"
        self._playing = asyncio.create_task(self._player.run())
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._playing.cancel()
        self.faults.stop_random()
        for gateway in self._gateways:
            gateway.close()
        for peer in self._site.hub.peers:
            peer.cut()
        await self._runner.cleanup()
        self._site.cancel_timers()
        await asyncio.wait([self._playing])
        if not self._playing.cancelled():
            self._playing.result()
        if self._core.cursor.damage and exception[0] is None:
            raise self._core.cursor.damage

    @property
    def symbols(self) -> list[str]:
        return list(self._core.listings)

    @property
    def now_ns(self) -> int:
        """The tape's clock."""
        return self._core.now_ns

    @property
    def has_ended(self) -> bool:
        return self._player.has_ended

    @property
    def looping(self) -> bool:
        return self._core.cursor.looping

    @looping.setter
    def looping(self, value: bool) -> None:
        self._core.cursor.looping = value

    @property
    def _reports_published(self) -> int:
        return self._core.ledger.reports_published

    @property
    def subscriptions(self) -> int:
        """Of all websocket clients together."""
        return sum(map(len, self._site.hub.subscribers.values()))

    @property
    def requests(self) -> list[str]:
        """The latest 10,000, such as "POST /fapi/v1/order"."""
        return list(self._site.requests)

    @property
    def orders(self) -> list[ExchangeOrder]:
        """Every order that reached the venue, refused ones included."""
        return list(self._core.ledger.orders.values())

    @property
    def fills(self) -> list[Fill]:
        return list(self._core.ledger.fills)

    def positions(self) -> dict[str, float]:
        return self._core.positions()

    def balances(self) -> dict[str, float]:
        return self._core.balances()

    def status(self) -> dict[str, Any]:
        return self._control.status()

    def play(self, speed: float | None = None, *, await_client: bool = False) -> None:
        """With `await_client`, the tape starts once somebody asks for market data or sends an order."""
        self._player.play(speed, await_client=await_client)

    def _play_from_now(self, speed: float | None = None) -> None:
        """For a tape that is shifted to the present: its clock is set by the wall's, and runs at once."""
        self._player.play(speed)
        self._player.set_clock(time.time_ns())

    def pause(self) -> None:
        self._player.pause()

    def seek(self, ts_ns: int) -> None:
        self._player.seek(time_ns(ts_ns))

    def step(self, count: int = 1) -> Events:
        """Release the next trade, mark or whole book update, and return its rows: none at the tape's end."""
        released = [row for _ in range(count) for row in self._core.release()]
        events = np.zeros(len(released), EVENT)
        for name, column in zip(Event._fields, zip(*released, strict=True), strict=False):
            events[name] = column
        return events

    def trade(self, price: float, qty: float, is_buy: bool = True, symbol: str | None = None) -> None:
        """Print a trade that is on no tape. It comes after every request in transit."""
        units = positive_units(price, "a price"), positive_units(qty, "a quantity")
        self._core.print_trade(self._core.listing(symbol), *units, is_buy)

    def inject(self, fault: str, **options: Any) -> None:
        self.faults.inject(fault, **options)

    async def delivered(self) -> None:
        """Wait until every websocket client has read all that was sent to it."""
        await self._site.hub.delivered()

    async def ended(self) -> None:
        """Wait for the tape's end. Raises if it is damaged."""
        await self._until(has_ended=True)

    async def _resumed(self) -> None:
        """Wait until a seek or a loop gives the tape more to play."""
        await self._until(has_ended=False)

    async def _until(self, *, has_ended: bool) -> None:
        while not self._playing.done() and self.has_ended != has_ended:
            await asyncio.wait([self._playing], timeout=0.02)
        if self._playing.done():
            self._playing.result()
        if self._core.cursor.damage:
            raise self._core.cursor.damage
