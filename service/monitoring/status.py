"""A daemon's state in words and figures: for the console, `tapewise status`, the metrics and /readyz."""

from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from typing import Any

from tapewise.service.control.controller import TradingController
from tapewise.service.control.parent_order import ParentOrderControl
from tapewise.service.data.source import Source
from tapewise.service.engine.engine import Engine
from tapewise.service.execution.broker import VenueBroker
from tapewise.service.execution.twin.gap import TwinGap
from tapewise.service.execution.twin.twin import Twin
from tapewise.service.monitoring.drift import Drift
from tapewise.service.monitoring.freshness import Freshness
from tapewise.service.monitoring.headline import Conditions, Ending, headline_of
from tapewise.service.monitoring.history import History
from tapewise.service.monitoring.strategy_status import strategy_figures
from tapewise.service.portfolio.valuation import gain_at
from tapewise.service.risk.status import RiskState
from tapewise.venue.engine.position import notional
from tapewise.venue.messages import SIDE_NAMES, TIF_NAMES, TYPE_NAMES
from tapewise.venue.units import MS_NS, SCALE

STATES = "starting", "warming_up", "running", "reduce_only", "paused", "flattening", "halted", "failed"
_MAX_ORDERS_LISTED, _CURVE_POINTS = 100, 600


@dataclass
class StatusBoard:
    """Until the run is prepared, it tells only of a connected account."""

    title: str
    engine: Engine
    broker: VenueBroker
    source: Source
    controller: TradingController
    history: History
    freshness: Freshness
    twin: Twin | None
    drift: Drift | None
    parent_order: ParentOrderControl | None
    ending: Ending | None = None

    def state(self) -> str:
        """With several strategies, the state of the account, or the one that they all share."""
        controller, risk, roster = self.controller, self.broker.risk, list(self.controller.roster)
        is_each_flattening = controller.is_paused and any(each.switch.is_flattening for each in roster)
        for state, applies in (
            ("flattening", controller.kill_switch.is_flattening or is_each_flattening),
            ("failed", controller.failure),
            ("starting", not controller.is_prepared),
            ("halted", risk.status.state == RiskState.HALTED),
            ("paused", controller.is_paused),
            ("warming_up", all(controller.warm_up.reason_for(each.host) for each in roster)),
            ("reduce_only", all(each.risk and each.risk.reason for each in roster)),
            ("reduce_only", risk.is_enforced and risk.troubles),
        ):
            if applies:
                return state
        return str(risk.status.state)

    def problems(self) -> list[str]:
        """Why the daemon's view of the market or of the account cannot be relied on just now."""
        if not self.controller.is_prepared:
            lack = "started its strategy" if self.broker.is_connected else "recovered its account"
            return [f"it is starting, and has not {lack} yet"]
        problems = [
            self.freshness.silence(),
            self.controller.warm_up.reason,
            *self.broker.risk.doubts.values(),
            *self.broker.risk.troubles.values(),
        ]
        return [problem for problem in problems if isinstance(problem, str)]

    def summary(self) -> dict[str, Any]:
        """What `run` prints at its end, and each checkpoint holds."""
        summary = self.engine.summary()
        summary |= self.source.figures(summary["last_ts_ns"]) | {
            "paused": self.controller.is_paused,
            "strategies": strategy_figures(self.controller, self.broker),
        }
        if self.parent_order:
            summary["parent_order"] = self.parent_order.figures()
        if self.twin:
            summary["twin"] = TwinGap.of(self.twin.recent)._asdict() | {"pnl_gap": self.history.twin_gap}
        return summary

    def status(self) -> dict[str, Any]:
        status, risk, health = self._figures(), self.broker.risk, self.broker.health()
        is_prepared, freshness = self.controller.is_prepared, self.freshness
        has_had_feed = is_prepared and (freshness.has_data or self.source.counts.get("reconnects"))
        conditions = Conditions(
            self.broker.venue_name,
            self.ending,
            is_cut_off=bool(
                (health and health.is_cut_off) or (has_had_feed and not self.source.is_connected)
            ),
            trouble=next(iter(risk.troubles.values()), None),
            doubt=next(iter(risk.doubts.values()), None),
            silence=freshness.silence() if is_prepared else None,
            warm_up=self.controller.warm_up.reason,
        )
        status["restricted_by"] = risk.status.why.replace("\n", "; ") or None
        return status | {"headline": headline_of(status, conditions)._asdict()}

    def details(self) -> dict[str, Any]:
        """The lists that the console shows. Times are in milliseconds, which JavaScript can hold."""
        if not self.controller.is_prepared:
            return {}
        history, names = self.history, {each.symbol_id: each.name for each in self.broker.registry}
        working = islice(self.engine.portfolio.working.values(), _MAX_ORDERS_LISTED)
        samples = history.samples[:: len(history.samples) // _CURVE_POINTS + 1] + history.samples[-1:]
        return {
            "open_orders": [
                {"id": o.order_id, "symbol": names.get(o.symbol_id, "delisted"), "side": SIDE_NAMES[o.side]}
                | {"price": o.price / SCALE or None, "quantity": o.qty / SCALE, "tif": TIF_NAMES[o.tif]}
                | {"type": TYPE_NAMES[o.type], "is_protective": bool(o.is_protective)}
                for o in working
            ],
            "recent_fills": [
                {"time_ms": e.ts_ns // MS_NS, "symbol": e.market, "side": SIDE_NAMES[e.side], "fee": e.paid}
                | {"price": e.price / SCALE, "quantity": e.qty / SCALE}
                | {"kind": e.kind if e.kind != "fill" else "maker" if e.is_maker else "taker"}
                for e in reversed(history.fills)
            ],
            "notes": [
                {"time_ms": note.ts_ns // MS_NS, "text": note.text} for note in reversed(history.notes)
            ],
            "curve": [[s.ts_ns // MS_NS, s.equity, s.equity - s.twin_gap] for s in samples],
        }

    def _figures(self) -> dict[str, Any]:
        controller, problems, health = self.controller, self.problems(), self.broker.health()
        status = {
            "title": self.title,
            "state": self.state(),
            "is_live": self.broker.is_live,
            "ending": self.ending and self.ending.kind,
            "ready": not problems,
            "problems": problems,
            "paused": controller.is_paused,
            "failure": controller.failure and str(controller.failure),
            "warnings": [
                *(health.warnings if health else ()),
                *(text for each in controller.roster for text in each.maker.warnings),
            ],
        }
        if not controller.is_prepared:
            return (self.engine.account_summary() if self.broker.is_connected else {}) | status
        summary, portfolio, marks, source = (
            self.summary(),
            self.engine.portfolio,
            self.broker.marks(),
            self.source,
        )
        # Live, the brackets are those that the twin assumes.
        margin = portfolio.initial_margin((self.twin or self.broker).simulator.venue.markets, marks)
        equity = summary["equity_at_mark"]
        drifts = {each.name: self.drift.of(each.host) if self.drift else {} for each in controller.roster}
        for name, drift in drifts.items():
            summary["strategies"][name]["drift"] = drift
        rising_drifts = sorted((pair for each in drifts.values() for pair in each.items()), key=itemgetter(1))
        all_troubles = self.broker.risk.troubles, *(each.troubles for each in controller.roster)
        swapped = (each.maker.digest for each in controller.roster if each.is_swapped and each.maker.content)
        return summary | status | {
            "troubles": [why for troubles in all_troubles for why in troubles.values()],
            "swapped_bundle": next(swapped, None),
            "drawdown": self.history.drawdown_at(equity, summary.get("transfers", 0.0)),
            "margin_use": margin / equity if equity > 0 else float(margin > 0),
            "holdings": [self._holding(symbol_id, mark) for symbol_id, mark in marks.items()],
            "working_orders": len(portfolio.working),
            "drift": dict(rising_drifts),
            "feed": {
                "connected": source.is_connected,
                "age_seconds": self.freshness.ages_s(),
                "lag_seconds": source.lag_s,
                **{name: source.counts.get(name, 0) for name in ("gaps", "trades_missed", "reconnects")},
            },
        }  # fmt: skip

    def _holding(self, symbol_id: int, mark: int) -> dict[str, Any]:
        position = self.engine.portfolio.positions[symbol_id]
        mark = mark or round(position.entry_price * SCALE)
        return {
            "symbol": self.broker.registry[symbol_id].name,
            "position": position.qty / SCALE,
            "entry_price": position.entry_price if position.qty else None,
            "mark": mark / SCALE or None,
            "notional": notional(mark, abs(position.qty)),
            "unrealized_pnl": gain_at(position, mark),
        }
