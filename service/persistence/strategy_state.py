"""One strategy's part of a checkpoint: what it says of itself, its trader, and the orders that it knows."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import structlog

from tapewise.service.engine.blame import blaming_strategy
from tapewise.service.engine.engine import Engine
from tapewise.service.persistence.codec import pack, unpack
from tapewise.strategies.formulas.memory import columns_without_formulas
from tapewise.strategies.host import StrategyHost
from tapewise.venue.compiler.columns import load_columns
from tapewise.venue.errors import RunError
from tapewise.venue.messages import Request

_log = structlog.get_logger()


class StrategyState:
    """The latest that could be had. A strategy that is behind cannot say what its state is."""

    def __init__(self, host: StrategyHost) -> None:
        self.host, self.is_exact, self._packed = host, False, b""

    @property
    def can_be_asked(self) -> bool:
        return not (self.host.is_behind or self.host.has_failed)

    def ask(self, on_answer: Callable[["StrategyState"], None] = lambda state: None) -> None:
        """One with a thread of its own may answer later."""
        with blaming_strategy():
            self.host.call(self._answer, on_answer)

    def snapshot(self) -> dict[str, Any]:
        return {"packed": np.frombuffer(self._packed, np.uint8), "is_exact": self.is_exact}

    def restore(self, saved: Mapping[str, Any], engine: Engine, has_account: bool) -> None:
        host, self._packed = self.host, bytes(saved["packed"])
        kept = unpack(self._packed) if self._packed else None
        if has_account and kept and saved["is_exact"]:
            load_columns(host.trader, kept["trader"], tuple(columns_without_formulas(host.trader)))
            host.open_orders = {order[0]: Request(*order) for order in kept["open_orders"]}
        elif has_account:
            _log.warning("the strategy was behind at the last checkpoint, so it has missed some events")
            engine.hand_over_account(host)
        elif kept:
            host.trader.opening_wallet = float(kept["trader"]["opening_wallet"])
        if kept:
            self._set_own(kept["own"])

    def _answer(self, on_answer: Callable[["StrategyState"], None]) -> None:
        """Where the strategy runs."""
        host = self.host
        own, orders = host.strategy.get_state(), list(host.open_orders.values())
        self._packed = pack(
            {"own": own, "trader": columns_without_formulas(host.trader), "open_orders": orders}
        )
        host.call_back(on_answer, self)

    def _set_own(self, own: dict[str, Any] | None) -> None:
        if own is None:
            name = type(self.host.strategy).__name__
            remedy = "To go on exactly, give it get_state and set_state"
            message = f"{name} keeps no state, so it starts afresh. {remedy}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        else:
            with blaming_strategy():
                self.host.call(self.host.strategy.set_state, own)


async def resume_engine(
    engine: Engine,
    state: Mapping[str, Any],
    strategies: Sequence[tuple[StrategyState, Mapping[str, Any]]],
    patience_s: float | None,
) -> None:
    """`on_start` runs first, to set a strategy up. On paper, the checkpoint replaces what that sent."""
    with blaming_strategy():
        engine.start()
    for host in engine.hosts if state["paper"] else ():
        await host.catch_up(patience_s)
        if host.is_behind and patience_s:
            host.give_up(RunError(f"the strategy took over {patience_s:g} s to start"))
    engine.restore(state)
    for own, saved in strategies:
        own.restore(saved, engine, has_account=bool(state["paper"]))
