"""The part of the public surface that can be read off the code: names, parameters, flags and keys."""

import ast
import inspect
import textwrap

import gymnasium
import typer.main

import tapewise as tw
import tapewise.rl_env
from tapewise.cli import app
from tapewise.replay.bars.options import BarOptions
from tapewise.replay.exchange.faults import FAULTS
from tapewise.replay.exchange.records import ExchangeOrder, Fill
from tapewise.replay.importing.options import ImportOptions
from tapewise.service.config import BarsConfig, ExchangeConfig, RunConfig, VenueConfig
from tapewise.training.envs.options import EnvOptions
from tapewise.venue import profile
from tapewise.venue.messages import REASON_NAMES

# Users get these from elsewhere, and their constructors take internal types.
_NOT_CONSTRUCTED = {"Bundle", "Signal", "SymbolContext", "Tape", "VenueStack"}
_PROTOCOLS = {"__aenter__", "__aexit__", "__iter__", "__len__", "__getitem__"}
_BOOKKEEPING = {"cancel_refusal", "exists", "hidden_until", "is_canceled_if_crossing", "was_acknowledged"}
_STACK_PARTS = "executor", "account", "fees", "funding", "liquidation"


def python_names():
    return {
        f"{module.__name__}.{name}": _described(name, getattr(module, name))
        for module in (tw, tapewise.rl_env)
        for name in module.__all__
    }


def returned_objects():
    """Their classes have no public name, but users meet their members."""
    stack = tw.VenueStack.binance_um_futures()
    kinds = {f"VenueStack.{part}()": type(getattr(stack, part)()) for part in _STACK_PARTS}
    kinds |= {"LocalExchange.orders[]": ExchangeOrder, "LocalExchange.fills[]": Fill}
    return {
        name: {member: facts for member, facts in _members(kind).items() if member not in _BOOKKEEPING}
        for name, kind in kinds.items()
    }


def keyword_options():
    """What `**options` stands for."""
    return {
        "envs": _signature(EnvOptions),
        "import_files": _signature(ImportOptions),
        "bars": _keys(BarOptions),
    }


def gymnasium_ids():
    return sorted(name for name, spec in gymnasium.registry.items() if "tapewise" in str(spec.entry_point))


def commands(group=None, path=""):
    found = {}
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            found |= commands(command, f"{path}{name} ")
        else:
            found[path + name] = {"parameters": dict(_flags(command))}
    return found


def config_keys():
    return {
        "run": _keys(RunConfig),
        "run.exchange": _keys(ExchangeConfig),
        "run.venue": _keys(VenueConfig),
        "run.bars": _keys(BarsConfig),
        "limits": _keys(tw.RiskLimits),
        "profile": _keys(profile.VenueProfile),
        "profile.latency_ms": _keys(profile.LatencyDistribution),
        "profile.fee_tiers[]": _keys(profile.FeeTier),
        "profile.brackets[]": _keys(profile.MarginBracket),
        "profile.rate_limits[]": _keys(profile.RateLimit),
        "profile.outages[]": _keys(profile.Outage),
    }


def presets():
    return [tw.VenueStack.from_venue(name).venue_name() for name in profile.PRESETS]


def faults():
    return {name: dict(options) for name, options in FAULTS.items()}


def reject_reasons():
    return sorted(filter(None, REASON_NAMES))


SECTIONS = {
    section.__name__: section
    for section in (
        python_names,
        returned_objects,
        keyword_options,
        gymnasium_ids,
        commands,
        config_keys,
        presets,
        faults,
        reject_reasons,
    )
}


def _described(name, thing):
    if not inspect.isclass(thing):
        return _signature(thing)
    if issubclass(thing, Exception):
        return {"bases": [base.__name__ for base in thing.__mro__ if base.__module__ == "builtins"]}
    return ({} if name in _NOT_CONSTRUCTED else _signature(thing)) | {"members": _members(thing)}


def _members(cls):
    names = set(getattr(cls, "model_fields", ()))
    for base in (base for base in cls.__mro__ if base.__module__.startswith("tapewise.")):
        names |= {*vars(base), *inspect.get_annotations(base), *_attributes_set_in(base)}
    if hasattr(cls, "model_fields"):
        names = {name for name in names if not name.startswith("model_")}  # pydantic's own
    public = sorted(name for name in names if not name.startswith("_") or name in _PROTOCOLS)
    return {name: _member(name, getattr(cls, name, None)) for name in public}


def _attributes_set_in(cls):
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls)))):
        match node:
            case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                yield node.attr


def _member(name, thing):
    """An attribute and a property are the same to a caller."""
    if name in _PROTOCOLS:
        return "protocol"
    if not (inspect.isfunction(thing) or inspect.ismethod(thing)):
        return "value"
    return {"kind": "async method" if inspect.iscoroutinefunction(thing) else "method"} | _signature(thing)


def _signature(function):
    found = {}
    for place, p in enumerate(p for p in inspect.signature(function).parameters.values() if p.name != "self"):
        is_variadic = p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        found[p.name] = facts = {"kind": p.kind.name.lower()}
        if p.kind < p.VAR_POSITIONAL:
            facts["position"] = place
        if is_variadic or p.default is not p.empty:
            facts["default"] = "empty" if is_variadic else _shown(p.default)
    return {"parameters": found}


def _flags(command):
    arguments = [p for p in command.params if not p.opts[0].startswith("-")]
    for p in command.params:
        facts = {} if p.required else {"default": _shown(p.default)}
        if p.multiple or p.nargs == -1:
            facts["repeats"] = True
        if p.envvar:
            facts["variable"] = p.envvar
        if p in arguments:  # a user never types an argument's name
            yield f"argument {arguments.index(p) + 1}", facts
        else:
            yield from ((flag, facts | {"takes_value": not p.is_flag}) for flag in p.opts + p.secondary_opts)


def _keys(model):
    return {
        "parameters": {
            name: {}
            if field.is_required()
            else {"default": _shown(field.get_default(call_default_factory=True))}
            for name, field in model.model_fields.items()
        }
    }


def _shown(default):
    if default is None or isinstance(default, bool | int | float):
        return default
    if hasattr(type(default), "model_fields"):
        return "a table"
    return "a function" if callable(default) else str(default)
