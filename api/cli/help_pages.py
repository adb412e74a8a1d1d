"""Help as plain text, under the headings that Typer would draw with Rich. Loading that takes too long."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        params = self.get_params(ctx)
        _write(formatter, ((p, f"{p.param_type_name.title()}s", p.get_help_record(ctx)) for p in params))


class Group(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        named = self.commands.items()
        _write(formatter, ((c, "Commands", (name, str(c.help).partition("\n\n")[0])) for name, c in named))


def _write(formatter: Any, entries: Iterable[tuple[object, str, tuple[str, str] | None]]) -> None:
    sections = defaultdict(list)
    for owner, usual_heading, row in entries:
        if row:
            sections[getattr(owner, "rich_help_panel", None) or usual_heading].append(row)
    for heading, rows in sections.items():
        with formatter.section(heading):
            formatter.write_dl(rows)
