"""Sets the venue's positions and wallet beside the ledger's. A difference that lasts halts trading."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tapewise.service.journal.ledger import Ledger
from tapewise.service.journal.lifecycle import State
from tapewise.service.journal.records import Holding
from tapewise.service.live.gateway import Gateway, VenuePosition
from tapewise.service.live.timing import Timing
from tapewise.service.live.wire import decimal_text
from tapewise.service.risk.gate import RiskGate
from tapewise.venue.units import SCALE

_READINGS_NEEDED = 3
# Venues round entry prices and PnL, each in its own way.
_TOLERANCE, _TOLERANCE_OF_NOTIONAL = 0.01, 1e-6
_NEGLIGIBLE = 1e-6
_SUBJECT = "balances"


class Reading(NamedTuple):
    positions: Mapping[str, VenuePosition]
    wallet: float

    @property
    def costs(self) -> list[float]:
        return [position.qty / SCALE * position.entry_price for position in self.positions.values()]

    @property
    def cash(self) -> float:
        """Unlike the wallet, it does not depend on the order in which fills were booked."""
        return self.wallet - sum(self.costs)


class Audit:
    def __init__(
        self,
        gateway: Gateway,
        ledger: Ledger,
        risk: RiskGate,
        timing: Timing,
        on_corrected: Callable[[], None],
    ) -> None:
        self._gateway, self._ledger, self._risk, self._timing = gateway, ledger, risk, timing
        self._on_corrected = on_corrected
        # Fills come while the venue is read, so a reading may match any state that the ledger went through.
        self._trail: list[Reading] | None = None
        self._suspect: tuple[list[str], float, int] = [], 0.0, 0  # the differences, since when, how often
        ledger.on_booked = self._mark_trail

    async def read(self) -> Reading:
        self._trail = [self._own()]
        return await self._read_venue(list(self._ledger.holdings))

    async def adopt_opening(self, holdings: Sequence[Holding]) -> None:
        ledger = self._ledger
        reading = await self._read_venue([holding.market for holding in holdings])
        for holding in holdings:
            holding.qty, holding.entry_price = reading.positions[holding.market]
            if holding.qty:
                ledger.halt(
                    f"the account holds {decimal_text(holding.qty)} {holding.market} from before the journal"
                )
            ledger.holdings[holding.market] = holding
        if ledger.account.wallet is None:
            ledger.account.wallet = reading.wallet
        ledger.journal.save(ledger.account, *holdings)
        self._on_corrected()

    def explains_wallet(self, reading: Reading) -> bool:
        tolerance = _TOLERANCE + _TOLERANCE_OF_NOTIONAL * sum(map(abs, reading.costs))
        gaps = (
            min(abs(own.wallet - reading.wallet), abs(own.cash - reading.cash)) for own in self._trail or ()
        )
        return not self._gateway.is_tested or min(gaps) <= tolerance

    def judge(self, reading: Reading, read_at: float) -> None:
        differences, is_still = self._differences(reading), len(self._trail or ()) == 1
        self._trail = None
        if not differences:
            self._suspect = [], 0.0, 0
            self._risk.doubt(_SUBJECT, None)
            if (
                is_still
                and self._gateway.is_tested
                and abs(reading.wallet - self._ledger.wallet) > _NEGLIGIBLE
            ):
                self._adopt(reading)
            return
        self._risk.doubt(_SUBJECT, "; ".join(differences))
        earlier, since, count = self._suspect
        may_be_explained = any(
            o.state in (State.UNKNOWN, State.ENDING) for o in self._ledger.working.values()
        )
        if differences != earlier or not is_still or may_be_explained:
            since, count = time.monotonic(), 0
        self._suspect = differences, since, count + 1
        if count + 1 >= _READINGS_NEEDED and read_at - since >= self._timing.lag_s:
            self._ledger.halt("; ".join(differences))
            own = self._own()
            if all(own.positions[market].qty == held.qty for market, held in reading.positions.items()):
                self._risk.standing.shift(reading.cash - own.cash)
            self._adopt(reading)
            self._risk.doubt(_SUBJECT, None)

    def _differences(self, reading: Reading) -> list[str]:
        own, differences = self._own(), []
        for market, held in reading.positions.items():
            if all(state.positions[market].qty != held.qty for state in self._trail or ()):
                there, here = decimal_text(held.qty), decimal_text(own.positions[market].qty)
                differences.append(
                    f"the position in {market} is {there} at the venue but {here} in the journal"
                )
        if not self.explains_wallet(reading):
            differences.append(
                f"the wallet is {reading.wallet:,.2f} at the venue but {own.wallet:,.2f} in the journal"
            )
        return differences

    def _adopt(self, reading: Reading) -> None:
        ledger = self._ledger
        ledger.account.wallet = reading.wallet
        for market, holding in ledger.holdings.items():
            holding.qty, holding.entry_price = reading.positions[market]
        ledger.journal.save(ledger.account, self._risk.standing, *ledger.holdings.values())
        self._on_corrected()

    async def _read_venue(self, markets: Sequence[str]) -> Reading:
        positions = await self._gateway.positions(markets)
        return Reading(positions, await self._gateway.wallet(self._ledger.account.currency))

    def _own(self) -> Reading:
        holdings = self._ledger.holdings.items()
        return Reading(
            {market: VenuePosition(h.qty, h.entry_price) for market, h in holdings}, self._ledger.wallet
        )

    def _mark_trail(self) -> None:
        if self._trail is not None:
            self._trail.append(self._own())
