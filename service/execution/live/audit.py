"""Sets the venue's positions and wallet beside the ledger's. A difference that lasts halts trading."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import structlog

from tapewise.service.adapters.base.gateway import Gateway, VenuePosition
from tapewise.service.adapters.base.rest import decimal_text
from tapewise.service.execution.live.ledger import Ledger
from tapewise.service.execution.live.timing import Timing
from tapewise.service.persistence.lifecycle import State
from tapewise.service.persistence.records import Execution, ExecutionKind, PositionRecord
from tapewise.service.portfolio.portfolio import Portfolio
from tapewise.service.risk.checks import RiskChecks
from tapewise.venue.units import SCALE

_READINGS_NEEDED = 3
# Venues round entry prices and PnL, each in its own way.
_TOLERANCE, _TOLERANCE_OF_NOTIONAL = 0.01, 1e-6
# The most that a rebate or one funding payment is likely to be.
_INCOME, _INCOME_OF_NOTIONAL = 1.0, 0.03
_NEGLIGIBLE = 1e-6
_SUBJECT = "balances"
_log = structlog.get_logger()


class Reading(NamedTuple):
    positions: Mapping[str, VenuePosition]
    wallet: float

    @property
    def costs(self) -> list[float]:
        return [position.qty / SCALE * position.entry_price for position in self.positions.values()]

    @property
    def notional(self) -> float:
        return sum(map(abs, self.costs))

    @property
    def cash(self) -> float:
        """Unlike the wallet, it does not depend on the order in which fills were booked."""
        return self.wallet - sum(self.costs)

    def agrees_with(self, own: "Reading", extra: float = 0.0) -> bool:
        """Whether the wallet is that of `own` plus `extra`."""
        gap = min(abs(own.wallet + extra - self.wallet), abs(own.cash + extra - self.cash))
        return gap <= _TOLERANCE + _TOLERANCE_OF_NOTIONAL * self.notional


class _Own(NamedTuple):
    reading: Reading
    unlisted: float


class Audit:
    def __init__(
        self,
        gateway: Gateway,
        ledger: Ledger,
        portfolio: Portfolio,
        risk: RiskChecks,
        timing: Timing,
        is_trading: Callable[[str], bool],
    ) -> None:
        self.unlisted = 0.0  # what the stream has said that the wallet gained, and no list shows yet
        self.unconfirmed = 0.0  # what payments have added to our wallet since it was last seen to agree
        self.marks: dict[str, int] = {}  # of the positions, as last read
        self._gateway, self._ledger, self._risk, self._timing = gateway, ledger, risk, timing
        self._portfolio, self._is_trading = portfolio, is_trading
        self._is_spot = gateway.capabilities.is_spot
        self._announced: deque[tuple[float, float]] = deque()  # when, and by how much `unlisted` moved
        # Fills come while the venue is read, so a reading may match any state that the ledger went through.
        self._trail: list[_Own] = []
        self._suspect: tuple[list[str], float, int] = [], 0.0, 0  # the differences, since when, how often
        ledger.booked.subscribe(self._on_booked)

    def expect(self, wallet: float) -> None:
        """The stream has given this balance after a payment. Until that is listed, it is no difference."""
        # The balance includes any gap that is under suspicion, and must not excuse it.
        if self._ledger.account.wallet is not None and _SUBJECT not in self._risk.doubts:
            gap = wallet - self._ledger.wallet
            self._announced.append((time.monotonic(), abs(gap - self.unlisted)))
            self._set_unlisted(gap)
            self._mark_trail()

    async def read(self) -> Reading:
        # Each payment has its own time to be listed in, or a trickle of them could hide a gap for ever.
        while self._announced and time.monotonic() - self._announced[0][0] > self._timing.income_s:
            self._announced.popleft()
        if abs(self.unlisted) > sum(amount for _, amount in self._announced) + _NEGLIGIBLE:
            self.unlisted = 0.0
        self._trail = [_Own(self._own(), self.unlisted)]
        return await self._read_venue(list(self._ledger.holdings))

    async def adopt_opening(self, holdings: Sequence[PositionRecord]) -> None:
        ledger = self._ledger
        reading = await self._read_venue([holding.market for holding in holdings])
        for holding in holdings:
            self._take_over(holding, reading.positions[holding.market])
            if holding.qty:
                ledger.halt(
                    f"the account holds {decimal_text(holding.qty)} {holding.market} from before the journal"
                )
            ledger.holdings[holding.market] = holding
        if ledger.account.wallet is None:
            ledger.account.wallet = reading.wallet
        ledger.journal.save(ledger.account, *holdings)
        ledger.on_corrected()

    def explains_wallet(self, reading: Reading) -> bool:
        return not self._gateway.capabilities.is_tested or any(
            reading.agrees_with(own) or reading.agrees_with(own, unlisted) for own, unlisted in self._trail
        )

    def differing_positions(self, reading: Reading) -> list[str]:
        return [
            market
            for market, held in reading.positions.items()
            if all(own.positions[market].qty != held.qty for own, _ in self._trail)
        ]

    def judge(self, reading: Reading, read_at: float) -> None:
        differences, markets = self._differences(reading), self.differing_positions(reading)
        is_still, self._trail = len(self._trail) == 1, []
        if not differences:
            self._suspect = [], 0.0, 0
            self._risk.doubt(_SUBJECT, None)
            self._agree(reading, is_still)
            return
        self._risk.doubt(_SUBJECT, "; ".join(differences))
        earlier, since, count = self._suspect
        may_be_explained = (
            not is_still
            or bool(self._ledger.untraced)
            or any(o.state in (State.UNKNOWN, State.ENDING) for o in self._ledger.working.values())
        )
        if differences != earlier or may_be_explained:
            since, count = time.monotonic(), 0
        self._suspect = differences, since, count + 1
        gap = reading.cash - self._own().cash
        # The wallet was taken from the venue with these payments in it, before they were listed.
        is_repeat = (
            not markets and bool(self.unconfirmed) and reading.agrees_with(self._own(), -self.unconfirmed)
        )
        is_certain = (is_repeat and gap * self._ledger.totals.unexplained < 0) or (
            bool(markets) and not any(map(self._is_trading, markets))
        )
        may_be_income = (
            not (markets or is_repeat or self._is_spot)
            and abs(gap) <= _INCOME + _NEGLIGIBLE + _INCOME_OF_NOTIONAL * reading.notional
        )
        patience_s = self._timing.income_s if may_be_income else self._timing.lag_s
        if (is_certain and is_still) or (count + 1 >= _READINGS_NEEDED and read_at - since >= patience_s):
            if self._is_spot and self._covers_positions(reading):
                _log.warning(
                    "the balances have changed with no fill: it counts as a transfer", why=differences
                )
            elif not is_repeat:
                self._ledger.halt("; ".join(differences))
            if not markets or (self._is_spot and not self.explains_wallet(reading)):
                self._book_unexplained(gap)
            self._adopt(reading)
            self._risk.doubt(_SUBJECT, None)

    def _agree(self, reading: Reading, is_still: bool) -> None:
        own, is_compared = self._own(), self._gateway.capabilities.is_tested
        if not is_compared or reading.agrees_with(own, self.unlisted):
            self.unconfirmed = 0.0
        if is_compared and is_still and reading.agrees_with(own):
            self.unlisted = self.unconfirmed = 0.0
            if abs(reading.wallet - own.wallet) > _NEGLIGIBLE:
                self._adopt(reading)

    def _differences(self, reading: Reading) -> list[str]:
        own, differences = self._own(), []
        for market in self.differing_positions(reading):
            there, here = (decimal_text(side.positions[market].qty) for side in (reading, own))
            name = market if self._is_trading(market) else f"{market}, which trades no more,"
            differences.append(f"the position in {name} is {there} at the venue but {here} in the journal")
        if not self.explains_wallet(reading):
            differences.append(
                f"the wallet is {reading.wallet:,.2f} at the venue but {own.wallet:,.2f} in the journal"
            )
        return differences

    def _book_unexplained(self, gain: float) -> None:
        ledger, now_ns = self._ledger, self._ledger.now_ns()
        ts_ns, currency = self._portfolio.valuation.event_ns or now_ns, ledger.account.currency
        ledger.book_payment(
            Execution("", str(now_ns), ExecutionKind.UNEXPLAINED, ts_ns, -gain, currency, value=-gain)
        )

    def _adopt(self, reading: Reading) -> None:
        ledger = self._ledger
        self.unlisted = self.unconfirmed = 0.0
        for market, holding in ledger.holdings.items():
            self._take_over(holding, reading.positions[market])
        ledger.account.wallet = reading.cash + sum(self._own().costs) if self._is_spot else reading.wallet
        ledger.journal.save(ledger.account, *ledger.holdings.values())
        ledger.on_corrected()

    async def _read_venue(self, markets: Sequence[str]) -> Reading:
        currency = self._ledger.account.currency
        positions = await self._gateway.positions(markets, currency)
        self.marks |= {market: held.mark for market, held in positions.items() if held.mark}
        wallet = (await self._gateway.balances()).get(currency, 0.0)
        if not self._is_spot:
            return Reading(positions, wallet)
        # A spot venue tells only its balances. Our wallet is the cash, and what our coins were bought for.
        for market, holding in self._ledger.holdings.items():
            if market in positions:
                positions[market] = VenuePosition(
                    positions[market].qty - holding.reserved, holding.entry_price
                )
        return Reading(positions, wallet + sum(Reading(positions, 0.0).costs))

    def _covers_positions(self, reading: Reading) -> bool:
        holdings = self._ledger.holdings.items()
        return all(reading.positions[market].qty + own.reserved >= own.qty for market, own in holdings)

    def _take_over(self, holding: PositionRecord, there: VenuePosition) -> None:
        """On spot, whatever coins this run has not bought are left alone."""
        if self._is_spot:
            balance = there.qty + holding.reserved
            holding.qty = min(holding.qty, balance)
            holding.reserved = balance - holding.qty
        else:
            holding.qty, holding.entry_price = there.qty, there.entry_price

    def _own(self) -> Reading:
        holdings = self._ledger.holdings.items()
        return Reading(
            {market: VenuePosition(h.qty, h.entry_price) for market, h in holdings}, self._ledger.wallet
        )

    def _on_booked(self, entry: Execution) -> None:
        if not entry.qty:
            gain = -self._ledger.paid_from_wallet(entry)
            self.unconfirmed += gain
            if self.unlisted:
                self._set_unlisted(self.unlisted - gain)
        self._mark_trail()

    def _set_unlisted(self, amount: float) -> None:
        self.unlisted = amount if abs(amount) > _NEGLIGIBLE else 0.0

    def _mark_trail(self) -> None:
        if self._trail:
            self._trail.append(_Own(self._own(), self.unlisted))
