"""Each task's scoring."""

from tapewise.strategies.settings import PolicySettings, SymbolSettings
from tapewise.training.evaluation.tasks.execute import ExecuteScoring
from tapewise.training.evaluation.tasks.portfolio import PortfolioScoring
from tapewise.training.evaluation.tasks.position import Scoring
from tapewise.training.evaluation.tasks.quote import QuoteScoring

_SCORINGS = {
    "position": Scoring,
    "quote": QuoteScoring,
    "execute": ExecuteScoring,
    "portfolio": PortfolioScoring,
}
BY_RETURN = Scoring(PolicySettings(symbols={0: SymbolSettings()}))  # for what has no task


def scoring_for(settings: PolicySettings) -> Scoring:
    return _SCORINGS[settings.task.name](settings)
