"""From what a user names or hands over, to a bundle or to a contender for the judge."""

import copy
import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tapewise.jobs.datasets import describe
from tapewise.jobs.flags import Flags, Say, new_stack, on_venue
from tapewise.service.engine.loading import (
    check_own_bundle,
    load_builder,
    load_bundle,
    load_strategy,
    names_a_strategy,
)
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.policy import settings_of
from tapewise.strategies.strategy import Strategy
from tapewise.strategies.tasks.kinds import ExecuteTask
from tapewise.strategies.tasks.parent_order import ParentOrder, cautions_for, within_ns_of
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument
from tapewise.venue.stack import VenueStack
from tapewise.venue.validation import explained
from tapewise.workflows.datasets.dataset import Dataset
from tapewise.workflows.judging.contenders import Contender
from tapewise.workflows.judging.hand_written import HandWritten


def is_bundle(subject: Any) -> bool:
    if isinstance(subject, str):
        return Path(subject).expanduser().is_file() or not names_a_strategy(subject)
    return isinstance(subject, Bundle | os.PathLike)


def name_of(subject: Any) -> str:
    if isinstance(subject, str | os.PathLike):
        return Path(subject).name
    return (
        "The bundle" if isinstance(subject, Bundle) else getattr(subject, "__name__", type(subject).__name__)
    )


def bundle_of(subject: Any, builder: Any) -> Bundle:
    if not isinstance(subject, Bundle | str | os.PathLike):
        raise InputError(f"a policy is a Bundle or its path, not {type(subject).__name__}: see make_bundle")
    if not isinstance(subject, Bundle):
        return load_bundle(Path(subject), load_builder(builder))
    if builder is not None:
        raise InputError("a Bundle already has its builder: leave out --builder")
    return subject


def contender_of(
    subject: Any, data: Dataset, flags: Flags, say: Say, usual: VenueStack | None = None
) -> Contender:
    """`usual` is the venue where the flags name none, in place of a bundle's own."""
    is_for_an_order = flags.get("quantity") is not None or flags.get("within") is not None
    if not is_bundle(subject):
        if is_for_an_order:
            raise InputError("--quantity and --within are for a bundle of --task execute")
        return _hand_written(subject, data, flags, say, usual)
    if flags.get("params"):
        raise InputError("a bundle takes no parameters: they are for a hand-written strategy")
    bundle = bundle_of(subject, flags.get("builder"))
    if is_for_an_order:
        bundle = _for_order(bundle, flags.get("quantity"), flags.get("within"))
    stack = on_venue(flags.get("venue"), usual or bundle.stack(), flags.get("equity"))
    bundle, data = data.fit(bundle, stack.profile, bool(flags.get("allow_mismatch")))
    describe(data, say)
    return data.contender(bundle, stack)


def _for_order(bundle: Bundle, quantity: float | None, within: Any) -> Bundle:
    """To be judged on orders other than its usual one."""
    manifest = bundle._manifest
    if not isinstance(task := manifest.settings.task, ExecuteTask):
        raise InputError(
            f"--quantity and --within are for a bundle of --task execute, and this one's is {task.name}"
        )
    with explained(ParentOrder, "bad setting"):
        order = ParentOrder(
            side="buy", quantity=task.quantity if quantity is None else quantity, within=within
        )
    for caution in cautions_for(order, task):
        warnings.warn(caution, RuntimeWarning, stacklevel=2)
    [(symbol_id, symbol)] = manifest.settings.symbols.items()
    judged = task.model_copy(
        update={"quantity": order.quantity, "within_ns": within_ns_of(order) or task.within_ns}
    )
    settings = manifest.settings.model_copy(
        update={"symbols": {symbol_id: symbol.model_copy(update={"task": judged})}}
    )
    return Bundle(manifest.model_copy(update={"settings": settings}), bundle._arrays, bundle._given_builder)


def _hand_written(subject: Any, data: Dataset, flags: Flags, say: Say, usual: VenueStack | None) -> Contender:
    if flags.get("builder") is not None:
        raise InputError("a builder is for a bundle, and this is a strategy")
    stack, allow_mismatch = new_stack(data, flags, usual), bool(flags.get("allow_mismatch"))
    instruments = data.instruments_to_judge(stack.profile)
    describe(data, say)
    new_strategy = _maker_of(subject, [i.symbol_id for i in instruments], flags.get("params") or {})
    strategy = new_strategy()
    check_own_bundle(strategy, lambda own: data.fit(own, stack.profile, allow_mismatch)[0], allow_mismatch)
    return HandWritten(strategy, new_strategy, _for_strategy(instruments, strategy, data), data, stack)


def _maker_of(subject: Any, symbol_ids: list[int], params: Flags) -> Callable[[], Strategy]:
    if not isinstance(subject, Strategy):
        if not (isinstance(subject, str) or callable(subject)):
            kind = type(subject).__name__
            raise InputError(
                f"cannot judge a {kind}: give a Bundle or a Strategy. For a model, see make_bundle"
            )
        return partial(load_strategy, subject, symbol_ids, params)
    if params:
        raise InputError("this strategy has been made already: for params, give its class")

    def copied() -> Strategy:
        """So that each run starts alike, and the user's own stays as it was."""
        shared = {id(subject._strategy_host): None, id(model := getattr(subject, "model", None)): model}
        try:
            return copy.deepcopy(subject, shared)
        except (TypeError, copy.Error) as error:
            raise InputError(
                f"each run needs a copy of the strategy ({error}): give its class instead"
            ) from None

    return copied


def _for_strategy(instruments: list[Instrument], strategy: Strategy, data: Dataset) -> list[Instrument]:
    """A policy trades by the rules of its training."""
    listed, own = {i.symbol_id: i for i in instruments}, getattr(strategy, "symbols", ())
    if not data.can_run(strategy, listed):
        known = ", ".join(f"{i} ({each.name})" if each.name else str(i) for i, each in listed.items())
        raise InputError(f"the strategy trades the symbol ids {own}, but those of the data are {known}")
    settings = settings_of(strategy)
    trained = [replace(i, name=listed[i.symbol_id].name) for i in settings.instruments()] if settings else []
    return list((listed | {i.symbol_id: i for i in trained}).values())
