"""A paper run on a file of bars, against the spot venue."""

from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

import structlog

from tapewise.replay.bars.options import BarOptions
from tapewise.replay.bars.prints import instruments_of_bars, tape_of
from tapewise.replay.bars.reading import read_bars
from tapewise.service.config import RunConfig
from tapewise.service.engine.loading import load_strategy
from tapewise.service.session import PaperSession, Prepare
from tapewise.strategies.bars.policy import BarPolicy
from tapewise.strategies.bars.settings import DEFAULT_CASH
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.fitting import check_spot, fit_to_bars
from tapewise.strategies.strategy import Strategy
from tapewise.venue.errors import InputError
from tapewise.venue.stack import VenueStack

_UNNAMED = "stock"
_log = structlog.get_logger()


class BarSession(PaperSession):
    def __init__(self, config: RunConfig, bundle: Bundle | None) -> None:
        assert config.bars
        path, options = config.bars.file.expanduser(), BarOptions.checked(config.bars.model_extra or {})
        stack = config.venue.new_stack(bundle.stack() if bundle else VenueStack.spot(1, DEFAULT_CASH))
        strategy: Strategy
        if bundle:
            bundle, bars = fit_to_bars(bundle, path, options, stack.profile, config.allow_mismatch)
            strategy = bundle.policy()
        else:
            check_spot(stack.profile)
            bars = read_bars(path, options).on_grid()
            strategy = load_strategy(str(config.strategy), bars.symbol_ids, config.params)
        tape = strategy._follow(bars) if isinstance(strategy, BarPolicy) else tape_of(bars)
        instruments = [replace(i, name=i.name or _UNNAMED) for i in instruments_of_bars(bars)]
        super().__init__(tape, instruments, strategy, stack, config.max_queue_events, config.limits)
        self._bar_times_ns, self._description = bars.ts_ns, bars.described(path.name)

    async def open(self, resources: AsyncExitStack, prepare: Prepare | None = None) -> None:
        _log.info(self._description)
        await super().open(resources, prepare)

    def fit(self, bundle: Bundle, allow_mismatch: bool) -> Bundle:
        raise InputError("a run on bars takes no other bundle: start a new run with it")

    def summary(self) -> dict[str, Any]:
        summary = super().summary()
        closed = int(self._bar_times_ns.searchsorted(summary["last_ts_ns"]))
        return summary | {"bars": closed, "fill": self.stack.profile.fill}
