"""Train a trading policy on a tape, then trade it with the very same fills.

The public names are those of `tapewise` and `tapewise.rl_env`. They load at first use, so importing is quick.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from tapewise.ccxt_broker import CcxtBroker as CcxtBroker
    from tapewise.jobs.gating import gate as gate
    from tapewise.jobs.judging import compare as compare
    from tapewise.jobs.judging import evaluate as evaluate
    from tapewise.jobs.results import Comparison as Comparison
    from tapewise.jobs.results import GateResult as GateResult
    from tapewise.jobs.results import Result as Result
    from tapewise.jobs.training import train as train
    from tapewise.paper_broker import PaperBroker as PaperBroker
    from tapewise.replay.exchange.server import LocalExchange as LocalExchange
    from tapewise.replay.importing.assemble import import_files as import_files
    from tapewise.replay.source import TapeSymbol as TapeSymbol
    from tapewise.replay.synth import synthesize as synthesize
    from tapewise.replay.tape import Tape as Tape
    from tapewise.runner import Runner as Runner
    from tapewise.service.adapters.clients import point_at as point_at
    from tapewise.service.risk.limits import RiskLimits as RiskLimits
    from tapewise.strategies.builtin import Hold as Hold
    from tapewise.strategies.builtin import MarketMaker as MarketMaker
    from tapewise.strategies.builtin import Momentum as Momentum
    from tapewise.strategies.bundles.bundle import Bundle as Bundle
    from tapewise.strategies.formulas.computing import compute_features as compute_features
    from tapewise.strategies.strategy import Strategy as Strategy
    from tapewise.strategies.tasks.parent_order import ParentOrder as ParentOrder
    from tapewise.strategies.tasks.rules import FixedSpread as FixedSpread
    from tapewise.strategies.tasks.rules import Glft as Glft
    from tapewise.strategies.views import OrderEvent as OrderEvent
    from tapewise.strategies.views import Signal as Signal
    from tapewise.strategies.views import SymbolContext as SymbolContext
    from tapewise.strategies.views import Trade as Trade
    from tapewise.venue.errors import InputError as InputError
    from tapewise.venue.errors import RunError as RunError
    from tapewise.venue.instruments import SymbolRegistry as SymbolRegistry
    from tapewise.venue.stack import VenueStack as VenueStack

_HOMES = {
    "Bundle": "strategies.bundles.bundle",
    "CcxtBroker": "ccxt_broker",
    "Comparison": "jobs.results",
    "FixedSpread": "strategies.tasks.rules",
    "GateResult": "jobs.results",
    "Glft": "strategies.tasks.rules",
    "Hold": "strategies.builtin",
    "InputError": "venue.errors",
    "LocalExchange": "replay.exchange.server",
    "MarketMaker": "strategies.builtin",
    "Momentum": "strategies.builtin",
    "OrderEvent": "strategies.views",
    "PaperBroker": "paper_broker",
    "ParentOrder": "strategies.tasks.parent_order",
    "Result": "jobs.results",
    "RiskLimits": "service.risk.limits",
    "RunError": "venue.errors",
    "Runner": "runner",
    "Signal": "strategies.views",
    "Strategy": "strategies.strategy",
    "SymbolContext": "strategies.views",
    "SymbolRegistry": "venue.instruments",
    "Tape": "replay.tape",
    "TapeSymbol": "replay.source",
    "Trade": "strategies.views",
    "VenueStack": "venue.stack",
    "compare": "jobs.judging",
    "compute_features": "strategies.formulas.computing",
    "evaluate": "jobs.judging",
    "gate": "jobs.gating",
    "import_files": "replay.importing.assemble",
    "point_at": "service.adapters.clients",
    "synthesize": "replay.synth",
    "train": "jobs.training",
}

if not _TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name == "rl_env":
            return _import_module("tapewise.rl_env")
        if name == "__version__":
            return _import_module("importlib.metadata").version("tapewise")
        if name not in _HOMES:
            raise AttributeError(f"module 'tapewise' has no attribute {name!r}")
        globals()[name] = getattr(_import_module(f"tapewise.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*_HOMES, "rl_env"]
