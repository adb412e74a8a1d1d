"""From an env's options to its task."""

import math
from collections.abc import Mapping
from typing import Any

from tapewise.strategies.settings import PolicySettings
from tapewise.strategies.tasks.kinds import TASKS, ExecuteTask, PortfolioTask, QuoteTask, Task
from tapewise.strategies.tasks.parent_order import check_deadline, check_margin, check_size, most_value
from tapewise.strategies.tasks.sizes import QUOTES_HELD, quantity_worth
from tapewise.training.envs.events import EnvEvents
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument
from tapewise.venue.profile import VenueProfile
from tapewise.venue.stack import VenueStack
from tapewise.venue.units import SCALE, duration_ns, positive_units
from tapewise.venue.validation import explained

OPTIONS_OF = {
    "position": (),
    "quote": ("quote_size", "inventory_penalty", "requote_ticks"),
    "execute": ("quantity", "within", "side", "requote_ticks"),
    "portfolio": ("long_only", "max_leverage", "max_weight", "no_trade_band"),
}


def task_name(given: object) -> str:
    if (name := str(given).strip().lower()) not in TASKS:
        raise InputError(f"the task must be {', '.join(TASKS)}, and not {given!r}")
    return name


def refuse_others_options(name: str, given: Mapping[str, Any], spelling: str = "{}") -> None:
    for other, options in OPTIONS_OF.items():
        for option in (o for o in options if o not in OPTIONS_OF[name] and given.get(o) is not None):
            shown = spelling.format(option.replace("_", "-") if spelling.startswith("-") else option)
            raise InputError(f"{shown} is for the task {other}, and this is {name}")


def refuse_idle_options(task: Task, given: Mapping[str, Any]) -> None:
    """Those that most tasks take, and that would change nothing in this one."""
    for option, is_idle, why in (
        ("reduce_variance", not task.has_own_reward, "its reward is the change in equity"),
        ("episode_steps", task.duration_ns, "an episode is one parent order"),
        ("max_price_offset_ticks", not task.has_limit_orders, "it sends only market orders"),
    ):
        if is_idle and given.get(option):
            raise InputError(f"{option} does not go with the task {task.name}: {why}")


def task_and_limit(values: Mapping[str, Any], symbol_id: int) -> tuple[Task, float]:
    """A symbol's task, and its largest position. `task` may also hold each symbol's, ready made."""
    limit = values["max_position"]
    if isinstance(values["task"], Mapping):
        return values["task"][symbol_id], limit
    name, stated = (
        values["task"],
        {n: values[n] for n in ("inventory_penalty", "requote_ticks", *OPTIONS_OF["portfolio"])},
    )
    terms = {option: value for option, value in stated.items() if value is not None}
    if name == "quote":
        share = limit and quantity_worth(limit / QUOTES_HELD, 1.0, values["lot_size"])
        size = terms["quote_size"] = (
            (share or values["qty"]) if values["quote_size"] is None else values["quote_size"]
        )
        needed, usual = size, QUOTES_HELD * positive_units(size, "quote_size") / SCALE
    elif name == "execute":
        terms |= _order_terms(values["quantity"], values["within"], values["lot_size"])
        needed = usual = terms["most_quantity"]
    elif name == "portfolio":  # its limit is set afresh at each decision
        if limit is not None:
            raise InputError(
                "a portfolio's positions follow the equity: in place of max_position, give max_weight"
            )
        needed, usual = 0.0, max(values["lot_size"] or 0, 1.0)
    else:
        needed, usual = 0.0, values["qty"]
    with explained(TASKS[name], "bad setting"):
        task = TASKS[name](**terms)
    if limit is not None and limit < needed:
        raise InputError(f"one order of {needed:g} is more than max_position {limit:g}")
    return task, usual if limit is None else limit


def _order_terms(quantity: Any, within: Any, lot_size: float | None) -> dict[str, Any]:
    if quantity is None or within is None:
        raise InputError(
            "the task execute needs the parent order's quantity, and within: the time that it has"
        )
    ends = quantity if isinstance(quantity, tuple | list) and len(quantity) == 2 else (quantity, quantity)
    least, most = (positive_units(end, "quantity") / SCALE for end in ends)
    usual = least if least == most else quantity_worth(math.sqrt(least * most), 1.0, lot_size)
    sizes = {"quantity": usual, "least_quantity": least, "most_quantity": most}
    return sizes | {"within_ns": duration_ns(within, "within")}


def check_possible(settings: PolicySettings, feed: EnvEvents, stack: VenueStack) -> None:
    """At the tape's first prices, and before anything is sent."""
    for listed in settings.instruments():
        i, task = listed.symbol_id, settings.symbols[listed.symbol_id].task
        rules = Instrument(i, listed.tick_size, listed.lot_size, listed.min_notional, feed.names[i])
        price = feed.first_prices[i] / SCALE
        if isinstance(task, QuoteTask):
            check_size("the quote size", task.quote_size, rules, price)
        elif isinstance(task, PortfolioTask):
            _check_portfolio(task, stack.profile)
        elif isinstance(task, ExecuteTask):
            if stack.profile.market == "spot":
                raise InputError(
                    "the task execute sells as often as it buys, so it needs a venue that can go short"
                )
            for size in (task.quantity, task.least_quantity, task.most_quantity):
                check_size("the quantity", size, rules, price)
            check_margin(task.most_quantity, price, stack.profile, stack._simulator.blueprint.equity)
            check_deadline(task.within_ns, feed.span_ns[1] - feed.span_ns[0])


def _check_portfolio(task: PortfolioTask, profile: VenueProfile) -> None:
    if profile.market == "spot" and not task.long_only:
        raise InputError(f"{profile.name} is a spot venue, where nothing is sold short: give --long-only")
    if task.max_leverage > (most := most_value(profile, 1.0)):
        raise InputError(f"--max-leverage is {task.max_leverage:g}, and {profile.name} allows {most:g}")
