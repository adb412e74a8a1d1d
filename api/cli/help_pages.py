"""Help as plain text, under the headings that Typer would draw with Rich. Loading that takes too long."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup

# By flag, since many commands share each. A command with few flags lists them all under Options.
_FLAGS_BY_JOB = {
    "Data": "tape exchange symbol url record speed validation-share",
    "Policy": "strategy policy builder param features reward history decision-interval decide-every "
    "decide-on position-value max-offset-ticks stop-loss-pct shared allow-mismatch",
    "Task": "task quote-size inventory-penalty requote-ticks quantity within long-only max-leverage "
    "no-trade-band buy sell limit-price max-volume-share",
    "Learning": "steps seed algorithm learner set threads from resume tensorboard",
    "Simulated venue": "venue equity",
    "Real orders, limits and restarts": "live state limit accept test-order",
    "Console and logs": "port host log-level log-format",
}
_JOB_OF = {f"--{flag}": job for job, flags in _FLAGS_BY_JOB.items() for flag in flags.split()}
_FEW_FLAGS = 20


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        params = self.get_params(ctx)
        jobs = _JOB_OF if len(params) > _FEW_FLAGS else {}
        order = ["Arguments", "Options", *_FLAGS_BY_JOB]
        headed = [(p, jobs.get(p.opts[0]) or f"{p.param_type_name.title()}s") for p in params]
        headed.sort(key=lambda each: len(order) if _own_heading(each[0]) else order.index(each[1]))
        _write(formatter, ((p, heading, p.get_help_record(ctx)) for p, heading in headed))


class Group(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        named = self.commands.items()
        _write(formatter, ((c, "Commands", (name, str(c.help).partition("\n\n")[0])) for name, c in named))


def _write(formatter: Any, entries: Iterable[tuple[object, str, tuple[str, str] | None]]) -> None:
    sections = defaultdict(list)
    for owner, usual_heading, row in entries:
        if row:
            sections[_own_heading(owner) or usual_heading].append(row)
    for heading, rows in sections.items():
        with formatter.section(heading):
            formatter.write_dl(rows)


def _own_heading(owner: object) -> str | None:
    return getattr(owner, "rich_help_panel", None) or None
