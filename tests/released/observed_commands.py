"""The part of the public surface that shows when a command runs to its end, in a copy of `files/`."""

import polars as pl

from released.commands import PAPER_RUNS
from released.key_paths import key_paths

from support import forks
from support.in_process import tapewise_json
from support.tape_archive import serving_archive
from support.tapes import PLAIN_CSV

_ZIP = "data/futures/um/daily/trades/ETHUSDT/ETHUSDT-trades-2024-06-20.zip"
_SHORT_TRAINING = "--algorithm", "dqn", "--steps", 1
_SHORT_SWEEP = "--folds", 2, "--seeds", 1, "--workers", 1
_SECRETS = "TAPEWISE_API_KEY", "TAPEWISE_API_SECRET", "TAPEWISE_API_PASSWORD", "TAPEWISE_CONTROL_TOKEN"


def _keys_of(commands, folder, run=tapewise_json):
    return {name: key_paths(run(*args, cwd=folder)) for name, args in commands.items()}


def tape_commands(folder):
    (folder / "trades.csv").write_text(PLAIN_CSV)
    with serving_archive() as archive:
        archive.publish(_ZIP, PLAIN_CSV)
        source = "--start", "2024-06-20", "--base-url", archive.url, "--cache", "zips"
        commands = {
            "tape info": ("tape", "info", "tape"),
            "tape verify": ("tape", "verify", "tape"),
            "tape slice": ("tape", "slice", "tape", "sliced", "--end", "+30s"),
            "tape synth": ("tape", "synth", "synthetic", "--trades", 100),
            "tape import": ("tape", "import", "trades.csv", "imported"),
            "tape download": ("tape", "download", "ETHUSDT", "downloaded", *source),
        }
        return _keys_of(commands, folder)


def learning_commands(folder):
    on_tape = "--tape", "tape", "--symbol", "BTCUSDT", *_SHORT_TRAINING
    by_rule = "--bars", "bars.csv", "--strategy", "momentum"
    commands = {
        "train --tape": ("train", *on_tape, "--out", "new.bundle"),
        "train --bars": ("train", "--bars=bars.csv", "--symbol=T0", *_SHORT_TRAINING, "--out", "new.bundle"),
        "evaluate --tape": ("evaluate", "trades.bundle", "--tape", "tape"),
        "evaluate --bars": ("evaluate", "bars.bundle", "--bars", "bars.csv"),
        "walk-forward --tape": ("walk-forward", *on_tape, *_SHORT_SWEEP, "--out", "tape-sweep"),
        "walk-forward --bars --strategy": ("walk-forward", *by_rule, *_SHORT_SWEEP, "--out", "bars-sweep"),
    }
    return _keys_of(commands, folder)


def trading_commands(folder):
    """Forked, since they set up logging and signals for their whole process."""
    commands = {
        "demo": ("demo",),
        "run --tape": ("run", *PAPER_RUNS["on-tape"]),
        "run --bars": ("run", *PAPER_RUNS["on-bars"]),
        "gate --tape --live": ("gate", "--tape", "tape", "--policy", "unbroken.bundle", "--live"),
        "gate --bars": ("gate", "--bars", "bars.csv", "--policy", "bars.bundle"),
    }
    return _keys_of(commands, folder, forks.tapewise_json)


def journal_commands(folder):
    commands = {
        "report, paper": ("report", "on-tape"),
        "report, live": ("report", "live"),
        "export, paper": ("export", "on-tape", "paper-tables"),
        "export, live": ("export", "live", "live-tables"),
        "calibrate": ("calibrate", "live"),
        "prune": ("prune", "on-tape"),
    }
    return _keys_of(commands, folder)


def export_columns(folder):
    tables = tapewise_json("export", "live", "parquet", "--format", "parquet", cwd=folder)
    schemas = {name: pl.read_parquet_schema(folder / "parquet" / f"{name}.parquet") for name in tables}
    return {name: {column: str(kind) for column, kind in schema.items()} for name, schema in schemas.items()}


def secret_variables(folder):
    """A run that refuses a variable beside its _FILE twin has read both."""
    found = []
    with serving_archive() as own_server:  # it is never dialled, as the keys are refused first
        limits = "--limit=max_position=1", "--limit=max_daily_loss=1"
        place = "--exchange", "bybit", "--url", own_server.url, "--symbol", "BTCUSDT"
        for name in _SECRETS:
            mode = ("--tape", "tape", "--port", 0) if "TOKEN" in name else ("--live", *place, *limits)
            both = {name: "made-up", f"{name}_FILE": "made-up"}
            done = forks.tapewise("run", *mode, "--strategy=hold", "--state=new", cwd=folder, env=both)
            if f"{name}_FILE, not both" in done.stderr:
                found += both
    return found


SECTIONS = {
    section.__name__: section
    for section in (
        tape_commands,
        learning_commands,
        trading_commands,
        journal_commands,
        export_columns,
        secret_variables,
    )
}
