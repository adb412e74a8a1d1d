"""Records read alike in Python and in compiled code, and the cache follows the source."""

import copy
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tapewise.venue
from tapewise.venue.compiler import copy_state
from tapewise.venue.messages import Tif

from support.venue_records import (
    Quote,
    Stamped,
    Store,
    scribble,
    scribble_compiled,
    scribble_each,
    swap_quote,
)


def new_store(**sizes):
    return Store.allocate(**{"cells": 4, "shelves": 2, "numbers": 3, "quotes": 2} | sizes)


@pytest.mark.parametrize("write", [scribble, scribble_compiled])
@pytest.mark.parametrize("shelves", [0, 3])
def test_every_kind_of_field_reads_back(write, shelves):
    store = new_store(shelves=shelves)
    assert write(store, 7) == 8.25
    cells = [(cell.count, cell.weight, cell.is_set, cell.tif) for cell in store.cells]
    assert cells == [(0, 0.0, False, Tif.GTC), *((count, 7.0, True, Tif.IOC) for count in (-7, -6, -4))]
    assert [list(shelf.numbers) for shelf in store.shelves] == [[0, i + 0.5, 0] for i in range(shelves)]
    assert list(store.quotes) == [(0, (0.0, 0, False)), (2**62, (1.25, 7, True))]


def test_named_tuples_pass_in_and_out():
    store, quote = new_store(), Stamped(-5, Quote(0.1, 3, True))
    swap_quote(store, 1, quote)
    assert swap_quote(store, 1, store.quotes[0]).quote.price == 0.1
    assert store.quotes[1] == store.quotes[0]


@pytest.mark.parametrize("index", [-1, 2])
def test_a_stray_index_raises_under_test(index):
    store = new_store()
    with pytest.raises(IndexError):
        store.quotes[index]
    with pytest.raises(IndexError):
        swap_quote(store, index, store.quotes[0])


def test_repeated_records_are_independent():
    original, results = new_store(), np.zeros(3)
    stores = original.repeated(3)
    scribble_each(stores, results)
    assert list(results) == [1.25, 2.25, 3.25]
    assert [store.head.count for store in stores] == [0, -1, -2]
    assert np.array_equal(original.memory, new_store().memory)


def test_a_deep_copy_has_its_own_memory():
    original = new_store()
    twin = copy.deepcopy(original)
    scribble_compiled(twin, 7)
    assert (original.head.count, twin.head.count) == (0, -7)


def test_state_carries_over_into_tables_of_other_sizes():
    old, new = new_store(), new_store(cells=2, shelves=3, numbers=4)
    scribble(old, 7)
    copy_state(old, new)
    assert [cell.count for cell in (new.head, *new.cells)] == [-7, 0, -7]
    assert [list(shelf.numbers) for shelf in new.shelves] == [[0, 0.5, 0, 0], [0, 1.5, 0, 0], [0, 0, 0, 0]]


def python(code, folder, **environment):
    command = [sys.executable, "-B", "-c", code]
    return subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True, check=True
    )


@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("from tapewise.rule import rule", "rule"),
        ("from tapewise import (\n    rule as rules,\n)", "rules.rule"),
        ("import tapewise.rule", "tapewise.rule.rule"),
        ("from .rule import rule", "rule"),
    ],
)
def test_the_cache_notices_a_changed_kernel_in_another_file(tmp_path, line, call):
    package = tmp_path / "tapewise"
    shutil.copytree(Path(tapewise.venue.__file__).parent, package / "venue")
    (package / "__init__.py").touch()
    (package / "entry.py").write_text(
        f"from tapewise.venue.compiler import compiled\n{line}\n"
        f"@compiled\ndef entry(x: int) -> int:\n    return {call}(x)\n"
    )
    runs = []
    for factor in (2, 2, 3):
        (package / "rule.py").write_text(
            f"from tapewise.venue.compiler import kernel\n@kernel\ndef rule(x):\n    return {factor} * x\n"
        )
        run = python("from tapewise.entry import entry; print(entry(5))", tmp_path, NUMBA_CACHE_DIR="cache")
        runs.append((int(run.stdout), "compiling" in run.stderr))
    assert runs == [(10, True), (10, False), (15, True)]


@pytest.mark.parametrize("change", ["del codegen.JITCodeLibrary", "codegen.JITCodeLibrary = object"])
def test_without_numbas_private_hooks_it_warns_and_gives_the_same(tmp_path, change):
    code = (
        f"import numba.core.codegen as codegen, numba.core.registry; {change}\n"
        "from support.venue_records import Store, scribble_compiled\n"
        "print(scribble_compiled(Store.allocate(cells=4, shelves=2, numbers=3, quotes=2), 7))"
    )
    run = python(code, Path(__file__).parents[1], NUMBA_CACHE_DIR=str(tmp_path))
    assert (run.stdout, "uses its public API" in run.stderr) == ("8.25\n", True)
    assert [folder.name.endswith("-public") for folder in tmp_path.iterdir()] == [True]


def test_compiling_is_announced_once_and_then_tells_its_progress(tmp_path):
    code = (
        "from tapewise.venue import compiling; compiling._QUIET_S = 0\n"
        "from tapewise.venue.compiler.functions import load_all\n"
        "from support import venue_records; load_all(venue_records)"
    )
    cold, warm = (python(code, Path(__file__).parents[1], NUMBA_CACHE_DIR=str(tmp_path)).stderr for _ in "12")
    assert (cold.count("is compiling"), warm) == (1, "")
    assert "2 of 4 parts are compiled" in cold


def test_the_engine_gives_the_same_reports_as_plain_python():
    code = (
        "from support.venue_runs import random_run\n"
        "for seed in range(4): print(random_run(seed)[0].reports())"
    )
    tests = Path(__file__).parents[1]
    plain, native = (python(code, tests, NUMBA_DISABLE_JIT=flag).stdout for flag in "10")
    assert plain == native
    assert "'fill'" in plain
