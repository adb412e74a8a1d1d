"""`tapewise doctor`"""

import shutil
import sys
import textwrap
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from tapewise.cli.flag_groups import with_flag_groups
from tapewise.cli.output import JsonFlag, print_json, say
from tapewise.cli.run_flags import RunFlags

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}
_STATUS_WIDTH, _NAME_WIDTH, _MIN_TEXT_WIDTH = 9, 16, 40


@with_flag_groups
def doctor(
    flags: RunFlags,
    test_order: Annotated[
        bool,
        typer.Option("--test-order", help="Place one small real order far below the market, and cancel it."),
    ] = False,
    capture: Annotated[
        Path | None, typer.Option(help="Save the exchange's replies here, without secrets, for a bug report.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check the exchange, the key, the account and this machine before a live run. It takes run's flags."""
    from tapewise.service.doctor.examination import examine

    settings, stdout = flags.settings(), sys.stdout
    with redirect_stdout(sys.stderr):  # a strategy may print as it loads
        result = examine(
            settings,
            is_live=flags.live,
            accept=flags.accept,
            test_order=test_order,
            capture=capture,
            on_check=lambda check: None if as_json else typer.echo(_lines_of(check), stdout),
        )
    if capture:
        say(f"Saved {capture}. It shows balances and positions, so read it before you share it.")
    if as_json:
        print_json(result)
    else:
        counts = Counter(check["status"] for check in result["checks"])
        tally = f"{counts['ok']} ok, {counts['warning']} with a warning, {counts['failed']} failed"
        print(f"\n{'Passed' if result['passed'] else 'Not ready'}: {tally}.")
    if not result["passed"]:
        raise typer.Exit(1)


def _lines_of(check: dict[str, str]) -> str:
    indent = _STATUS_WIDTH + _NAME_WIDTH
    width = max(shutil.get_terminal_size().columns - indent, _MIN_TEXT_WIDTH)
    texts = [check["detail"], *([f"→ {check['remedy']}"] if check["remedy"] else [])]
    if len(whole := " ".join(texts)) <= width:
        texts = [whole]
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    lines = [line for text in texts for line in wrapper.wrap(text)]
    status = typer.style(check["status"].ljust(_STATUS_WIDTH), _COLOURS[check["status"]])
    return status + check["name"].replace("_", " ").ljust(_NAME_WIDTH) + f"\n{' ' * indent}".join(lines)
