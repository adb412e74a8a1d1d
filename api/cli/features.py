"""`tapewise features`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from tapewise.cli import train
from tapewise.cli.options import TapeOption
from tapewise.cli.output import JsonFlag, print_facts, print_json, print_table, progress, say
from tapewise.venue.errors import InputError

_FIGURES = "mean", "std", "min", "max"


def features(
    file: Annotated[str, typer.Argument(help="A TOML file of formulas, or microstructure or indicators.")],
    tape: TapeOption = None,
    out: Annotated[Path | None, typer.Option(help="Write the values to this .csv or .parquet file.")] = None,
    symbol: Annotated[
        str | None, typer.Option(help="A name or id.", show_default="the first not watched")
    ] = None,
    decision_interval: train.Interval = None,
    decide_every: train.Every = None,
    as_json: JsonFlag = False,
) -> None:
    """Check a set of formulas, say what it needs, and describe its values on a tape."""
    flags = dict(locals())
    for flag in ("out", "symbol", "decision_interval", "decide_every") if tape is None else ():
        if flags[flag] is not None:
            raise InputError(f"--{flag.replace('_', '-')} needs --tape")
    from tapewise.replay.tape import Tape
    from tapewise.strategies.formulas import computing, describing

    if out:
        describing.check_out(out)
    formulas, reward = computing.read_formulas(file)
    described = describing.needs_of(formulas, reward)
    if tape:
        with progress("Computing"):
            opened = Tape.open(tape)
            interval = decision_interval or (None if decide_every or opened.candle_ns else "2s")
            settings = computing.settings_for(opened, formulas, interval, decide_every, symbol, None)
            table = computing.table_for(opened, settings)
        frame = computing.frame_of(opened, settings, table)
        described = describing.with_values(described, settings, frame, table)
        if out:
            describing.write_frame(frame, out)
    if as_json:
        print_json(described)
    else:
        _show(file, described)
    for warning in described["warnings"]:
        say(f"warning: {warning}")
    if out:
        say(f"Wrote {out}")


def _show(file: str, described: dict[str, Any]) -> None:
    from tapewise.strategies.formulas.wording import in_words

    def span(seconds: float) -> str:
        return in_words(round(seconds * 1e9)) if seconds else "-"

    facts = [("reads", ", ".join(described["streams"]) or "nothing of the market")]
    facts += [("warm-up", span(described["warm_up_s"]))] if described["warm_up_s"] else []
    facts += [("reward", described["reward"])] if described["reward"] else []
    if "decisions" in described:
        facts += [
            ("decisions", f"{described['decisions']:,}, of which {described['cold_decisions']:,} warm up")
        ]
    count = len(described["features"])
    print_facts(f"{file}: {count} feature{'s' * (count > 1)}", facts)
    print()
    figures = [name for name in _FIGURES if name in described["features"][0]]
    print_table(
        ["feature", "warm-up", *figures],
        (
            [each["name"], span(each["warm_up_s"]), *(f"{each[name]:.3g}" for name in figures)]
            for each in described["features"]
        ),
    )
