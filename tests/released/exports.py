"""A journal's rows as `export` gives them, beside those that the release gave."""

import polars as pl

from support.in_process import tapewise_json


def released_tables(folder, name):
    return {path.stem: pl.read_csv(path).to_dicts() for path in (folder / "exports" / name).iterdir()}


def tables_now(folder, state):
    names = tapewise_json("export", state, "tables", cwd=folder)
    return {name: pl.read_csv(folder / "tables" / f"{name}.csv").to_dicts() for name in names}
