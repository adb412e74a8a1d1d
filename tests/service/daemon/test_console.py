"""The console in Chromium, through real daemons."""

import re

from playwright.sync_api import expect

import tapewise as tw

from support.browser import INK, browser_page, look_at, needs_chromium
from support.bundles import flow_follower
from support.daemon import TOKEN, started
from support.desk import NAMES, desk_in, python, rules_of, write_config
from support.markets import SECOND, stack, trades
from support.rehearsal import rehearsal

pytestmark = needs_chromium
BTC, ETH, SOL = NAMES
BLUE, GREEN, RED, AMBER = [31, 95, 191], [11, 122, 93], [194, 59, 78], [149, 95, 0]


def press(page, label, within="#commands", confirm=True):
    page.locator(within).get_by_role("button", name=label, exact=True).click()
    if confirm:
        if page.locator("#token").is_visible():
            page.fill("#token", TOKEN)
        page.click("#confirm")
        expect(page.locator("#dialog")).to_be_hidden()


def card(name):
    return f"article[data-name='{name}']"


def test_a_desk_is_watched_and_run_by_its_buttons(tmp_path):
    tape = desk_in(tmp_path, trades=600_000, signal=0.5)
    rules = rules_of(tape, 1) | {"venue": stack()}
    flow_follower(gain=-50, **rules).save(tmp_path / "btc.bundle")
    flow_follower(gain=0, bias=0.25, **rules).save(tmp_path / "next.bundle")
    entries = [
        {"name": "btc", "policy": "btc.bundle", "limits": {"stop_loss_pct": 0.3}},
        {"name": "next", "policy": "next.bundle", "challenges": "btc"},
        {"name": "maker", "strategy": "market-maker", "symbols": [ETH], "params": {"notional": 300}},
        python("sol", "Flipper", SOL, size=30, every=3, limits={"max_daily_loss": 5}),
    ]
    config = write_config(
        tmp_path, entries, tape="tape", speed=150, state="state", venue={"equity": 1_234_567}
    )
    with started(tmp_path, "run", config, "--log-level", "debug") as daemon, browser_page() as page:
        page.goto(daemon.url)
        expect(page.locator("#headline")).to_contain_text(
            "2 of 3 strategies trade freely: sol can only reduce"
        )
        expect(page.locator("#remedy")).to_contain_text("tapewise resume --name sol --accept 1")
        expect(page.locator(card("next"))).to_contain_text("That is enough")
        expect(page.locator("#figures")).to_contain_text(re.compile(r"Drawdown0\.0\d%"))
        expect(page.locator("#decisions tr", has_text="flow").first).to_contain_text(re.compile(r"\d\.\d"))
        for chart, colour in (("price", BLUE), ("price", GREEN), ("price", RED), ("drawdown", RED)):
            page.wait_for_function(f"() => ({INK})('{chart}', {colour}) > 30")
        look_at(page, "desk")

        chart = page.locator("#equity .u-over")
        chart.drag_to(chart, source_position={"x": 50, "y": 50}, target_position={"x": 150, "y": 50})
        expect(page.locator("#spans [aria-pressed=true]")).to_have_count(0)
        press(page, "All", "#spans", confirm=False)
        expect(page.locator("#spans [aria-pressed=true]")).to_have_text("All")

        press(page, "Flatten", card("btc"), confirm=False)
        page.fill("#token", "wrong")
        page.click("#confirm")
        expect(page.locator("#refusal")).to_contain_text("the token is missing or wrong")
        look_at(page, "dialog")
        page.click("#cancel")
        assert daemon.status()["strategies"]["btc"]["state"] == "running"

        press(page, "Promote", card("next"))
        expect(page.locator(card("btc"))).to_contain_text("challenges next")
        press(page, "Roll back", card("btc"))
        expect(page.locator(card("next"))).to_contain_text("challenges btc")
        press(page, "Flatten", card("btc"))
        daemon.status_when(lambda s: s["strategies"]["btc"]["state"] == "paused" and not s["positions"][BTC])
        press(page, "Accept", card("sol"))
        assert daemon.status()["strategies"]["sol"]["restriction"] != 1
        press(page, "Pause", confirm=False)
        expect(page.locator("#headline")).to_contain_text("To trade again, Resume")
        press(page, "Resume")
        assert daemon.status()["strategies"]["btc"]["state"] == "running"
        expect(page.locator("#notes")).to_contain_text("next trades in the place of btc")
        assert TOKEN not in daemon.log + "".join(page.requested) + page.content()
        assert all(url.startswith(daemon.url) for url in page.requested)


def test_another_sites_page_can_neither_command_nor_read_nor_frame_it(tmp_path):
    desk_in(tmp_path)
    flags = "--tape", "tape", "--strategy", "hold", "--speed", "1"
    with (
        started(tmp_path, "run", *flags) as daemon,
        started(tmp_path, "serve", "tape") as other,
        browser_page() as page,
    ):
        page.goto(f"{other.url}/tapewise/status")
        attempts = """async ([url, token]) => Promise.all([
          fetch(`${url}/control/pause`, { method: "POST", mode: "no-cors", credentials: "include" }),
          fetch(`${url}/control/pause`, { method: "POST", headers: { "X-Tapewise-Token": token } }),
          fetch(`${url}/status`),
        ].map((attempt) => attempt.then((reply) => reply.type, () => "blocked")))"""
        assert page.evaluate(attempts, [daemon.url, TOKEN])[1:] == ["blocked", "blocked"]
        headers = {"X-Tapewise-Token": TOKEN, "Sec-Fetch-Site": "same-site"}
        assert daemon.ask("/control/pause", b"", **headers)[0] == 403
        assert not daemon.status()["paused"]
        assert "frame-ancestors 'none'" in page.goto(daemon.url).headers["content-security-policy"]


def test_a_live_run_through_a_halt_a_lost_exchange_its_death_and_another_run(tmp_path):
    with rehearsal(tmp_path, "okx") as live, browser_page() as page:
        live.hold(1)
        with live.daemon() as daemon:
            daemon.status_when(lambda status: status.get("fills"))
        with live.daemon("--limit", "stop_loss_pct=0.1") as daemon:
            page.goto(daemon.url)
            expect(page.locator("#verdict")).to_have_text("Trading live on okx at 127.0.0.1.")
            expect(page.locator("#orders")).to_contain_text("stop")
            page.wait_for_function(f"() => ({INK})('price', {AMBER}) > 30")
            spellings = {
                page.locator(f"#{name} td[data-label=Symbol]").first.inner_text()
                for name in ("fills", "positions")
            }
            assert spellings == set(live.names)
            look_at(page, "live")

            live.inject("liquidation")
            expect(page.locator("#verdict")).to_contain_text("Halted: the venue forced a sell of 1 SOLUSDT")
            expect(page.locator("#notes")).to_contain_text("trading is halted")
            look_at(page, "halted")
            press(page, "Accept")
            expect(page.locator("#verdict")).to_have_text("Trading live on okx at 127.0.0.1.")

            live.server.stop()
            expect(page.locator("#verdict")).to_have_text("Cannot trade: the exchange is out of reach.")
            expect(page).to_have_title(re.compile("^no exchange"))
            expect(page.locator("#feed")).to_contain_text("down")
            expect(page.locator(card("main"))).not_to_contain_text("running")
            expect(page.locator("#problems")).to_be_hidden()
            look_at(page, "cut-off")
        expect(page).to_have_title(re.compile("^no answer"))
        expect(page.locator("#feed")).to_contain_text("unknown")
        expect(page.locator("[data-command]")).to_have_count(0)
        look_at(page, "dead")

        cheap = trades([7.1 + (step * 7 % 11) / 300 for step in range(40)], gap=SECOND // 5, qty=500)
        tw.Tape.open(cheap).save(tmp_path / "cheap")
        flags = "--tape", "cheap", "--strategy", "mine:Holder", "--speed", "1"
        with started(tmp_path, "run", *flags, port=daemon.url.rpartition(":")[2]):
            expect(page.locator("#verdict")).to_have_text("Finished: reached the end of the tape.")
            expect(page.locator("#twin")).to_be_hidden()
            expect(page.locator("#positions td[data-label=Mark]")).to_have_text(re.compile(r"^7\.\d{2,4}$"))
        page.wait_for_timeout(1_500)
        expect(page).to_have_title(re.compile("^finished"))
        look_at(page, "finished")
