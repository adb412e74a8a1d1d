"""A file of bars as a source. Its opens and closes are replayed as prints."""

from contextlib import AsyncExitStack
from typing import Any

import structlog

from tapewise.replay.bars.bars import Bars
from tapewise.replay.tape import Tape
from tapewise.service.data.tape import TapeSource
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.venue.errors import InputError
from tapewise.venue.profile import VenueProfile

_log = structlog.get_logger()


class BarSource(TapeSource):
    def __init__(self, tape: Tape, speed: float | None, bars: Bars, name: str, fill: str) -> None:
        super().__init__(tape, speed)
        self._times_ns, self._description, self._fill = bars.ts_ns, bars.described(name), fill

    async def start(self, resources: AsyncExitStack) -> None:
        _log.info(self._description)

    def fit(self, bundle: Bundle, venue: VenueProfile | None, allow_mismatch: bool) -> Bundle:
        raise InputError("a run on bars takes no other bundle: start a new run with it")

    def figures(self, last_ts_ns: int) -> dict[str, Any]:
        return {"bars": int(self._times_ns.searchsorted(last_ts_ns)), "fill": self._fill}
