import dataclasses
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import tapewise as tw
from tapewise.training.evaluation.judge import judge
from tapewise.training.evaluation.rollout import Rollout
from tapewise.training.report.page import write_report
from tapewise.training.report.thinning import outline

from support.bundles import flow_follower

MARKUP = "<img src=x onerror=alert(1)></script>"
SIGNAL = tw.synthesize(trades=5_000, seed=2, signal=1.0)
TAPE = tw.Tape.from_events(SIGNAL.events, [tw.TapeSymbol(1, MARKUP, 0.1, 0.001)])


@pytest.fixture(scope="module")
def evaluation():
    bundle = flow_follower()
    return judge(bundle, TAPE, bundle.stack())


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_chromium_draws_it_offline_and_shows_markup_as_text(evaluation, tmp_path):
    path = tmp_path / "report.html"
    write_report(path, MARKUP, evaluation.figures, [evaluation], TAPE)
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        requests, troubles = [], []
        page.on("request", lambda request: requests.append(request.url))
        for kind in ("pageerror", "dialog"):
            page.on(kind, lambda trouble: troubles.append(trouble))
        page.set_viewport_size({"width": 420, "height": 800})
        page.goto(path.as_uri())
        page.wait_for_selector("#chart-6 .barlayer path", state="attached")

        assert page.inner_text("h1") == MARKUP
        assert page.locator("h2").all_inner_texts() == [
            "Equity",
            "Drawdown",
            f"Price and fills: {MARKUP}",
            f"Position: {MARKUP}",
            "Costs",
            "Actions",
        ]
        assert page.inner_text(".verdict").startswith("Edge")
        assert page.locator("#chart-1 .scatterlayer .trace").count() == 4
        assert page.locator("#chart-3 .scatterlayer .point").count() == evaluation.figures["fills"]
        assert (
            page.evaluate("document.getElementById('chart-1')._fullData[0].y.at(-1)")
            == evaluation.policy.equity[-1]
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
    assert (requests, troubles) == ([path.as_uri()], [])


def test_it_stays_under_10_mb_for_millions_of_steps_and_many_symbols(evaluation, tmp_path):
    tape, steps = tw.synthesize(trades=400_000, seed=2, symbols=8), 2_000_000
    rng, times = (
        np.random.default_rng(0),
        np.linspace(*tape.trades["ts_ns"][[0, -1]], steps + 1).astype(np.int64),
    )
    equity, wide = 1e6 + rng.standard_normal(steps + 1).cumsum(), rng.uniform(-1, 1, (steps, 8))
    run, fills = (
        Rollout(times, equity, np.diff(equity), wide, wide, False),
        np.resize(evaluation.fills, steps),
    )
    fills["symbol_id"] = np.arange(steps) % 8 + 1
    baselines = dict.fromkeys(evaluation.baselines, run)
    large = dataclasses.replace(
        evaluation, policy=run, baselines=baselines, fills=fills, symbol_ids=list(tape.symbols)
    )
    write_report(tmp_path / "report.html", "large", large.figures, [large], tape)
    assert (tmp_path / "report.html").stat().st_size < 10**7


def test_thinning_keeps_every_spike():
    values = np.zeros(1_000_000)
    values[[123_457, 999_998]] = 5, -5
    assert {0, 123_457, 999_998, 999_999} <= set(outline(values))
