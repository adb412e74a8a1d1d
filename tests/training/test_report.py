import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import tapewise as tw
from tapewise.training.report.thinning import outline

from support.bundles import flow_follower
from support.in_process import tapewise_json
from support.stocks import walk

MARKUP = "<img src=x onerror=alert(1)></script>"
SIGNAL = tw.synthesize(trades=5_000, seed=2, signal=1.0)
TAPE = tw.Tape.from_events(SIGNAL.events, [tw.TapeSymbol(1, MARKUP, 0.1, 0.001)])
PHONE = 360

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@contextmanager
def on_a_phone(browser, path):
    """It must ask for nothing else, raise nothing, and have nothing off the screen."""
    page, requests, troubles = browser.new_page(viewport={"width": PHONE, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    for kind in ("pageerror", "dialog"):
        page.on(kind, lambda trouble: troubles.append(trouble))
    page.goto(path.as_uri())
    page.wait_for_function(
        "[...document.querySelectorAll('.plotly-graph-div')].every(chart => chart._fullLayout)"
    )
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
    assert page.eval_on_selector_all(
        "td, dd", f"all => all.every(c => c.getBoundingClientRect().right <= {PHONE})"
    )
    assert page.locator(".modebar:visible").count() == 0
    assert (requests, troubles) == ([path.as_uri()], [])


def ticks(page, title):
    return (
        page.locator("section", has=page.locator(f"h2:text-is('{title}')"))
        .locator(".ytick")
        .all_text_contents()
    )


@needs_chromium
def test_chromium_draws_it_offline_and_shows_markup_as_text(browser, tmp_path):
    TAPE.save(path := tmp_path / "<b>tape")
    with pytest.warns(RuntimeWarning, match="does not fit"):
        result = tw.evaluate(flow_follower(), path, report=tmp_path / "report.html", allow_mismatch=True)
    with on_a_phone(browser, tmp_path / "report.html") as page:
        assert page.inner_text("h1") == "The bundle on <b>tape"
        assert page.locator("h2").all_inner_texts() == [
            "Equity",
            "Drawdown",
            f"Price and fills: {MARKUP}",
            f"Position: {MARKUP}",
            "Costs",
            "Return by hour",
            "Actions",
            "Markouts",
            "Action by feature",
            "Return lost without a feature",
        ]
        assert page.inner_text(".verdict").split("\n\n") == ["Edge", *result.reasons]
        assert page.locator("#chart-1 .scatterlayer .trace").count() == 4
        assert page.locator("#chart-3 .scatterlayer .point").count() == len(result.fills)
        last = page.evaluate("document.getElementById('chart-1')._fullData[0].y.at(-1)")
        assert last == result.equity["equity"][-1]


@needs_chromium
def test_axes_tell_their_ticks_apart_at_any_size(browser, tmp_path):
    events = SIGNAL.events.copy()
    events["price"], events["qty"] = events["price"] // 10**7, events["qty"] * 10**8
    cheap = tw.Tape.from_events(events, [tw.TapeSymbol(1, "CHEAP")])
    tw.evaluate("momentum", cheap, params={"notional": 22_000}, equity=1e6, report=tmp_path / "large.html")
    with on_a_phone(browser, tmp_path / "large.html") as page:
        assert "2,000,000" in ticks(page, "Position: CHEAP")
    tw.evaluate(
        "momentum",
        SIGNAL.to_frame().head(400),
        params={"notional": 60},
        equity=500,
        report=tmp_path / "small.html",
    )
    with on_a_phone(browser, tmp_path / "small.html") as page:
        assert len(set(labels := ticks(page, "Equity"))) == len(labels) >= 3
        assert any("." in label for label in labels)


@needs_chromium
def test_a_sweep_and_a_comparison_fit_a_phone(browser, tmp_path):
    SIGNAL.save(tmp_path / "tape")
    sweep = "walk-forward", "--strategy", "momentum", "--folds", 2, "--workers", 1
    for command in (sweep, ("compare", "momentum", "market-maker")):
        tapewise_json(*command, "--tape", "tape", "--report", "page.html", cwd=tmp_path)
        with on_a_phone(browser, tmp_path / "page.html") as page:
            assert page.locator("td").count() >= 14


def test_it_says_which_symbols_are_drawn_and_names_a_lone_one(tmp_path):
    params = {"fast_trades": 2, "slow_trades": 9}
    many = tw.evaluate("momentum", bars=walk(60, 9, seed=1), params=params, report=tmp_path / "many.html")
    counts = dict(many.fills["symbol"].value_counts().rows())
    drawn = [title.removeprefix("Position: ") for title in many.charts if title.startswith("Position")]
    assert sorted(counts[name] for name in drawn) == sorted(counts.values())[-6:]
    assert "Of 9 symbols, the 6 with the most fills are drawn." in (tmp_path / "many.html").read_text()
    for file, name in (("yahoo-SPY-2018.csv", "SPY"), ("my shares.csv", "my shares")):
        walk(60, 1, seed=1).drop("tic").write_csv(tmp_path / file)
        assert f"Position: {name}" in tw.evaluate("hold", bars=tmp_path / file).charts


def test_it_stays_under_10_mb_for_a_long_run_and_many_symbols(tmp_path):
    tape = tw.synthesize(trades=60_000, seed=2, symbols=8)
    result = tw.evaluate(
        "momentum", tape, params={"fast_trades": 1, "slow_trades": 3, "threshold_bps": 0}, equity=1e7
    )
    result.report(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 10**7
    for chart in result.charts.values():
        assert all(len(trace.x) <= 2_000 for trace in chart.data)
    assert "fills are drawn" in (tmp_path / "report.html").read_text()


def test_thinning_keeps_every_spike():
    values = np.zeros(1_000_000)
    values[[123_457, 999_998]] = 5, -5
    assert {0, 123_457, 999_998, 999_999} <= set(outline(values))
