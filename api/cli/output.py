"""What every command shares: results on stdout, everything else on stderr."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from tapewise.training.report.wording import Summary

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout, and nothing else.")]


def print_json(result: Mapping[str, object]) -> None:
    print(json.dumps(result, allow_nan=False))


def print_facts(title: str, facts: Iterable[tuple[str, str]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, show_header=False)
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in facts:
        table.add_row(name, value)
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(title, style="bold", soft_wrap=True)
    console.print(table)


def print_table(heads: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """The first columns hold text, and the others numbers."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for place, head in enumerate(heads):
        table.add_column(head, justify="left" if place < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)


def print_summary(title: str, summary: "Summary") -> None:
    reasons = (("", reason) for reason in summary.reasons)
    print_facts(title, [("verdict", summary.verdict), *reasons, *summary.facts])
    print()
    print_table(summary.heads, summary.rows, summary.text_columns)


def say(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def progress(label: str) -> Iterator[Callable[[float, float | None], None]]:
    """Show a bar on a terminal. Yields `update(done, total)`; a total of None is unknown.

    What a user's code prints meanwhile goes to stderr, since stdout is for the result.
    """
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    from tapewise.venue.compiling import compile_progress

    console = Console(stderr=True)
    with (
        redirect_stdout(sys.stderr),
        Progress(console=console, transient=True, disable=not console.is_terminal) as bar,
    ):
        task = bar.add_task(escape(label), total=None)
        compiling, usual = bar.add_task("Compiling", visible=False), compile_progress.show
        if console.is_terminal:
            compile_progress.show = lambda done, total: bar.update(
                compiling, completed=done, total=total, visible=done < total
            )
        try:
            yield lambda done, total: bar.update(task, completed=done, total=total)
        finally:
            compile_progress.show = usual
