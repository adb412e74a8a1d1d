"""A daemon's state in words and figures: for the page, `tapewise status`, the metrics and /readyz."""

from itertools import islice
from typing import Any, cast

from tapewise.service.session import Session
from tapewise.service.supervisor import Supervisor
from tapewise.venue.engine.margin import bracket_for
from tapewise.venue.engine.position import Position, notional, unrealized_pnl
from tapewise.venue.messages import SIDE_NAMES, TIF_NAMES
from tapewise.venue.units import MS_NS, SCALE

STATES = "starting", "warming_up", "running", "reduce_only", "paused", "flattening", "halted", "failed"
_MAX_ORDERS_SHOWN, _CURVE_POINTS = 100, 600


def state_of(supervisor: Supervisor) -> str:
    kill_switch = supervisor.kill_switch
    if not supervisor.is_prepared:
        return (
            "flattening"
            if kill_switch.is_flattening
            else "failed"
            if supervisor.strategy_failure
            else "starting"
        )
    broker = supervisor.session.broker
    for state, applies in (
        ("flattening", kill_switch.is_flattening),
        ("failed", supervisor.strategy_failure),
        ("halted", broker.risk_state == "halted"),
        ("paused", kill_switch.is_paused),
        ("warming_up", supervisor.warm_up.is_on),
        ("reduce_only", broker._risk and broker._troubles),
    ):
        if applies:
            return state
    return broker.risk_state


def unreadiness(supervisor: Supervisor) -> list[str]:
    """Why the daemon's view of the market or of the account cannot be relied on just now."""
    if not supervisor.is_prepared:
        lack = "started its strategy" if supervisor.session.connection else "recovered its account"
        return [f"it is starting, and has not {lack} yet"]
    risk, freshness = supervisor.session.broker._risk, supervisor.freshness
    problems = [
        freshness.problem() or (not freshness.has_data and "no trade has come yet"),
        supervisor.warm_up.is_on and "the strategy's view of the market is being refilled",
        *(risk.doubts.values() if risk else ()),
        *supervisor.session.broker._troubles.values(),
    ]
    return [problem for problem in problems if isinstance(problem, str)]


def status_of(supervisor: Supervisor) -> dict[str, Any]:
    session, problems = supervisor.session, unreadiness(supervisor)
    status = {
        "title": supervisor.config.title(session.is_live),
        "state": state_of(supervisor),
        "ready": not problems,
        "problems": problems,
        "paused": supervisor.kill_switch.is_paused,
        "failure": supervisor.strategy_failure and str(supervisor.strategy_failure),
        "warnings": session.connection.sync.recent_warnings if session.connection else [],
    }
    if not supervisor.is_prepared:
        return (session.account_summary() if session.connection else {}) | status
    summary, history, freshness = supervisor.summary(), supervisor.history, supervisor.freshness
    equity, holdings, counts = summary["equity_at_mark"], _holdings(supervisor), summary.get("feed", {})
    margin = _initial_margin(session, holdings)
    drift = supervisor.timings.drift
    return summary | status | {
        "troubles": list(session.broker._troubles.values()),
        "swapped_bundle": supervisor.controller.swapped,
        "drawdown": history.drawdown_at(equity, summary.get("transfers", 0.0)),
        "margin_use": margin / equity if equity > 0 else float(margin > 0),
        "holdings": list(holdings.values()),
        "working_orders": len(session.broker._exposure.working),
        "drift": drift.by_feature() if drift else {},
        "feed": {
            "connected": session.feed.is_connected if session.feed else True,
            "age_seconds": freshness.ages_s(),
            "lag_seconds": session.lag_s,
            **{name: counts.get(name, 0) for name in ("gaps", "trades_missed", "reconnects")},
        },
    }  # fmt: skip


def details_of(supervisor: Supervisor) -> dict[str, Any]:
    """The lists that the page shows. Times are in milliseconds, which JavaScript can hold."""
    if not supervisor.is_prepared:
        return {}
    history, registry = supervisor.history, supervisor.session.runner.registry
    names = {instrument.symbol_id: instrument.name for instrument in registry}
    working = islice(supervisor.session.broker._exposure.working.values(), _MAX_ORDERS_SHOWN)
    samples = history.samples[:: len(history.samples) // _CURVE_POINTS + 1] + history.samples[-1:]
    return {
        "open_orders": [
            {"id": o.order_id, "symbol": names.get(o.symbol_id, "delisted"), "side": SIDE_NAMES[o.side]}
            | {"price": o.price / SCALE or None, "quantity": o.qty / SCALE, "tif": TIF_NAMES[o.tif]}
            for o in working
        ],
        "recent_fills": [
            {"time_ms": e.ts_ns // MS_NS, "symbol": e.market, "side": SIDE_NAMES[e.side], "fee": e.paid}
            | {"price": e.price / SCALE, "quantity": e.qty / SCALE}
            | {"kind": e.kind if e.kind != "fill" else "maker" if e.is_maker else "taker"}
            for e in reversed(history.fills)
        ],
        "notes": [{"time_ms": note.ts_ns // MS_NS, "text": note.text} for note in reversed(history.notes)],
        "curve": [[s.ts_ns // MS_NS, s.equity, s.equity - s.twin_gap] for s in samples],
    }


def _holdings(supervisor: Supervisor) -> dict[int, dict[str, Any]]:
    broker, rows = supervisor.session.broker, {}
    for symbol_id, mark in broker._marks().items():
        stake = broker._exposure.stakes[symbol_id]
        mark = mark or round(stake.entry_price * SCALE)
        rows[symbol_id] = {
            "symbol": broker.registry[symbol_id].name,
            "position": stake.qty / SCALE,
            "entry_price": stake.entry_price if stake.qty else None,
            "mark": mark / SCALE or None,
            "notional": notional(mark, abs(stake.qty)),
            "unrealized_pnl": unrealized_pnl(cast(Position, stake), mark) + 0.0,  # never -0.0
        }
    return rows


def _initial_margin(session: Session, holdings: dict[int, dict[str, Any]]) -> float:
    """Live, the brackets are those that the twin assumes."""
    simulator = session.twin.simulator if session.twin else session.stack._simulator
    sizes = ((market, holdings[market.symbol_id]["notional"]) for market in simulator.venue.markets)
    return sum((size / bracket_for(market, size).leverage for market, size in sizes), 0.0)
