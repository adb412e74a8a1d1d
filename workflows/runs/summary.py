"""A run's summary as its journal has it, even if the run was killed just after a fill."""

import json
from typing import Any

from tapewise.service.persistence.journal import Journal
from tapewise.service.persistence.records import Account, Checkpoint, Controls, Execution, PositionRecord
from tapewise.service.persistence.totals import Totals
from tapewise.service.portfolio.attribution import StrategyTotals
from tapewise.service.portfolio.valuation import gain_at
from tapewise.service.risk.status import RiskStatus
from tapewise.venue.instruments import plain_name
from tapewise.venue.units import SCALE


def summary_of(journal: Journal) -> dict[str, Any]:
    """A paper run's fills are saved with its checkpoint. A live run's are saved at once, and can be newer."""
    checkpoint, account, totals = journal.find(Checkpoint), journal.find(Account), journal.find(Totals)
    summary: dict[str, Any] = json.loads(checkpoint.summary) if checkpoint else {}
    if not (account and totals):
        return summary
    holdings, status = journal.select(PositionRecord), journal.find(RiskStatus) or RiskStatus()
    names = {plain_name(name): name for name in summary.get("positions", ())}
    names |= {plain_name(name): market["symbol"] for name, market in summary.get("markets", {}).items()}
    positions = {
        names.get(plain_name(h.market), h.market): h.qty / SCALE
        for h in holdings
        if h.qty or plain_name(h.market) in names
    }
    if "markets" not in summary and positions == summary.get("positions"):  # format 1 kept no marks
        unrealized = summary["equity_at_mark"] - summary["equity"]
    else:
        unrealized = sum(gain_at(holding, _latest_price(journal, summary, holding)) for holding in holdings)
    if status.number != summary.get("restriction"):
        summary["risk_reason"] = status.why.replace("\n", "; ") or None
    trading = [own for own in summary.get("strategies", {}).values() if not own["challenges"]]
    for own in journal.select(StrategyTotals):
        gains = (gain_at(h, _latest_price(journal, summary, h)) for h in holdings if h.strategy == own.name)
        for shown in (shown for shown in trading if shown["configured_as"] == own.name):
            shown |= own.figures(sum(gains))
    summary |= totals.figures(account.wallet or 0.0, unrealized)
    return summary | {
        "positions": positions,
        "working_orders": len(journal.working_orders()),
        "paused": bool((journal.find(Controls) or Controls()).is_paused)
        or (bool(trading) and all(own["paused"] for own in trading)),
        "risk_state": str(status.state),
        "restriction": status.number if status.why else None,
    }


def _latest_price(journal: Journal, summary: dict[str, Any], holding: PositionRecord) -> int:
    """The checkpoint's mark, unless a fill has come since."""
    known = summary.get("markets", {}).get(holding.market, {})
    mark = round(known.get("mark", 0) * SCALE)
    fills = journal.select(Execution, "market = ? AND qty ORDER BY rowid DESC LIMIT 1", holding.market)
    is_current = mark and summary["positions"][known["symbol"]] == holding.qty / SCALE
    return fills[0].price if fills and not is_current else int(mark)
