"""The docs' examples run as written."""

import gzip
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tapewise as tw
import tapewise.rl_env

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHOWN_WITH_OUTPUT = re.compile(r"```python\n((?:(?!```).)*)```\n\n```text\n(.*?)```", re.DOTALL)
PROGRAMS = [
    pytest.param(*found, id=page.name)
    for page in PAGES
    for found in SHOWN_WITH_OUTPUT.findall(page.read_text())
]


def run_commands(page, folder):
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(("program", "output"), PROGRAMS)
def test_a_program_prints_what_the_page_says(program, output, tmp_path):
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, output), done.stderr


def test_the_readmes_commands(tmp_path):
    output = run_commands("README.md", tmp_path)
    assert re.search(r"verdict +edge.*Gate passed.*fills digest", output, re.DOTALL)


def test_the_tutorial(tmp_path):
    rows = tw.synthesize(trades=23_000, seed=1, signal=1.0).trades[["ts_ns", "price", "qty", "side"]].tolist()
    lines = [
        f"{ts_ns // 10**6},{price / 1e8},{qty / 1e8},{('buy', 'sell')[side]}"
        for ts_ns, price, qty, side in rows
    ]
    (tmp_path / "trades.csv.gz").write_bytes(
        gzip.compress("\n".join(["time,price,size,side", *lines]).encode())
    )
    assert "Gate passed" in run_commands("docs/tutorial.md", tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / target if target else page).read_text(errors="replace")
        headings = [
            re.sub(r"[^\w -]", "", line).strip().lower().replace(" ", "-")
            for line in re.findall("^#+(.*)", text, re.M)
        ]
        assert not anchor or anchor in headings, f"{target}#{anchor}"


def test_every_public_name_loads_and_is_in_the_docs():
    manual = "".join(page.read_text() for page in PAGES)
    for module in (tw, tapewise.rl_env):
        assert [name for name in module.__all__ if not (getattr(module, name) and name in manual)] == []
