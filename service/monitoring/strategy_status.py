"""Each strategy and challenger in figures, for a run's summary and its status."""

from typing import Any

from tapewise.service.challenges.contest import Challenger
from tapewise.service.control.controller import TradingController
from tapewise.service.control.managed import ManagedStrategy
from tapewise.service.execution.broker import VenueBroker
from tapewise.service.portfolio.valuation import gain_at
from tapewise.service.risk.status import RiskState
from tapewise.venue.units import SCALE

STRATEGY_STATES = "warming_up", "running", "reduce_only", "paused", "flattening", "halted", "failed"


def strategy_figures(controller: TradingController, broker: VenueBroker) -> dict[str, dict[str, Any]]:
    """By name. Each challenger comes after its champion."""
    found, marks = {}, broker.marks()
    for each in controller.roster:
        held = {i: broker.portfolio.positions[i] for i in each.host.contexts}
        positions = {str(broker.registry[i].name): position.qty / SCALE for i, position in held.items()}
        found[each.name] = each.totals.figures(sum(gain_at(own, marks[i]) for i, own in held.items())) | {
            "state": _state_of(each, controller, broker),
            "policy": each.maker.label,
            "configured_as": each.key,
            "challenges": None,
            "positions": positions,
            "paused": controller.kill_switch.is_paused or each.switch.is_paused,
            "failure": each.failure and str(each.failure),
            "risk_reason": (each.risk and each.risk.reason) or "; ".join(each.troubles.values()) or None,
            "restriction": each.risk and each.risk.restriction,
        }
        found |= {name: _challenger_figures(each, own) for name, own in each.contest.challengers.items()}
    return found


def _challenger_figures(champion: ManagedStrategy, challenger: Challenger) -> dict[str, Any]:
    assert champion.contest.champion
    rival = champion.contest.champion.figures()
    return challenger.copy.figures() | {
        "state": "failed" if challenger.copy.failure else "challenging",
        "policy": challenger.copy.maker.label,
        "challenges": champion.name,
        "is_former_champion": challenger.is_former_champion,
        "comparison": challenger.comparison()
        | {"champion": rival, "has_stopped": champion.contest.champion.is_stopped},
    }


def _state_of(managed: ManagedStrategy, controller: TradingController, broker: VenueBroker) -> str:
    switches, risk, own = (controller.kill_switch, managed.switch), broker.risk, managed.risk
    for state, applies in (
        ("flattening", any(each.is_flattening for each in switches)),
        ("failed", managed.failure),
        ("halted", risk.status.state == RiskState.HALTED),
        ("paused", any(each.is_paused for each in switches)),
        ("warming_up", controller.warm_up.reason_for(managed.host)),
        ("reduce_only", risk.restriction or (risk.is_enforced and risk.troubles) or (own and own.reason)),
    ):
        if applies:
            return state
    return "running"
