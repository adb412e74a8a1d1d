"""A run's state as plain values, and back. A live account is not here: its ledger recovers it."""

from collections import Counter
from dataclasses import astuple
from typing import Any, TypeAlias

from numpy.typing import NDArray

from tapewise.service.execution.paper import PaperBroker
from tapewise.service.portfolio.portfolio import Stake
from tapewise.service.risk.status import RiskStatus
from tapewise.service.session import Session
from tapewise.strategies.host import StrategyHost
from tapewise.strategies.strategy import Strategy
from tapewise.venue.compiler.columns import columns_of, load_columns
from tapewise.venue.engine.state import Settlement, Venue
from tapewise.venue.messages import Report, Request

State: TypeAlias = dict[str, Any]


def strategy_state(strategy: Strategy, host: StrategyHost) -> State:
    """Call it where the strategy runs."""
    return {
        "own": strategy.get_state(),
        "trader": columns_of(host.trader),
        "open_orders": list(host.open_orders.values()),
    }


def restore_host(host: StrategyHost, state: State) -> None:
    load_columns(host.trader, state["trader"])
    host.open_orders = {order[0]: Request(*order) for order in state["open_orders"]}


def paper_state(session: Session, broker: PaperBroker) -> State:
    simulator, router, exposure, risk = (
        broker._simulator,
        session.runner._router,
        broker._exposure,
        broker._risk,
    )
    tally, history = session.tally, simulator.blueprint.funding_history
    return {
        "rows_done": session.rows_done,
        "tally": vars(tally) | {"fills_digest": tally.fills_digest.hex()},
        "venue": _kept_columns(simulator.venue),
        "has_book": simulator.blueprint.has_book,
        "funding_history": None if session.tape else {i: list(rows) for i, rows in history.items()},
        "reports": simulator.reports,
        "next_order_id": router.next_order_id,
        "owned": list(router._owners),
        "canceled": list(router._cancelers),
        "wallet": exposure.wallet,
        "stakes": {symbol_id: astuple(stake) for symbol_id, stake in exposure.stakes.items()},
        "working": list(exposure.working.values()),
        "risk": risk
        and {
            "standing": vars(risk.standing),
            "event_ns": risk.event_ns,
            "sent_ns": list(risk.sent_ns),
            "withdrawn": sorted(risk.withdrawn),
        },
    }


def restore_paper(session: Session, broker: PaperBroker, state: State) -> None:
    simulator, router, exposure, risk = (
        broker._simulator,
        session.runner._router,
        broker._exposure,
        broker._risk,
    )
    tally = {name: state["tally"][name] for name in vars(session.tally)}
    vars(session.tally).update(
        tally, rejects=Counter(tally["rejects"]), fills_digest=bytes.fromhex(tally["fills_digest"])
    )
    session.rows_done, session.resumed_at_trade = state["rows_done"], session.tally.trades

    simulator.revise(has_book=state["has_book"])
    if history := state["funding_history"]:
        simulator.revise(
            funding_history={i: [Settlement(*row) for row in rows] for i, rows in history.items()}
        )
    load_columns(simulator.venue, state["venue"], tuple(_kept_columns(simulator.venue)))
    simulator.blueprint.write_settings(simulator.venue)  # an exchange may have changed a tick meanwhile
    simulator.forget_fills()
    simulator.reports = [Report(*report) for report in state["reports"]]

    router.next_order_id = state["next_order_id"]
    router._owners = dict.fromkeys(state["owned"], session.host)
    router._cancelers = dict.fromkeys(state["canceled"], session.host)
    exposure.wallet = state["wallet"]
    exposure.stakes.update({symbol_id: Stake(*stake) for symbol_id, stake in state["stakes"].items()})
    exposure.changed.update(exposure.stakes)
    exposure.working = {order[0]: Request(*order) for order in state["working"]}
    if risk:
        kept = state["risk"]
        risk.standing = RiskStatus(*(kept["standing"][name] for name in vars(risk.standing)))
        risk.event_ns = kept["event_ns"]
        risk.withdrawn = set(kept["withdrawn"])
        risk.sent_ns.clear()
        # The last process's clock may have been ahead of this one's.
        risk.sent_ns.extend(min(ns, risk.clock()) if risk.clock else ns for ns in kept["sent_ns"])


def _kept_columns(venue: Venue) -> dict[str, NDArray[Any]]:
    return {name: column for name, column in columns_of(venue).items() if not name.startswith("fills.")}
