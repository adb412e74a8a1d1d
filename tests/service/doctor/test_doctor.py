"""`tapewise doctor` against the local exchange, on a good day and on each bad one."""

import asyncio
import json
import re
import socket

import pytest

from tapewise.replay.exchange.server import LocalExchange
from tapewise.service.config import RunConfig
from tapewise.service.doctor import examination, streams, trial_order

from support import forks
from support.bundles import flow_follower
from support.daemon import KEYS
from support.exchange import (
    BTC,
    KEY,
    PASSWORD,
    SECRET,
    SPOT,
    VENUES,
    btc_on,
    btc_tape,
    client_of,
    market_on,
    until,
)
from support.live import Stage, venue_stack

GOOD = "--state", "state", "--port", "0", "--limit", "max_position=0.05", "--limit", "max_daily_loss=50"


class Clinic(Stage):
    def flags(self, *flags, base=("--strategy", "hold", *GOOD)):
        return (
            "doctor",
            "--exchange",
            self.venue,
            "--url",
            self.exchange.url,
            "--symbol",
            btc_on(self.venue),
            *base,
            *flags,
        )

    async def run(self, *flags, env=KEYS, **options):
        flags = self.flags(*flags, **options)
        return await asyncio.to_thread(forks.tapewise, *flags, cwd=self.folder.parent, env=env)

    async def wrong(self, *flags, **options):
        """The checks that are not ok, as `status: detail. remedy`."""
        done = await self.run(*flags, "--json", **options)
        assert "Traceback" not in done.stderr
        result = json.loads(done.stdout)
        self.checks = {check["name"]: check for check in result["checks"]}
        statuses = [check["status"] for check in result["checks"]]
        assert result["passed"] == ("failed" not in statuses) == (done.returncode == 0)
        assert all(c["detail"] and bool(c["remedy"]) == (c["status"] != "ok") for c in result["checks"])
        return {
            name: f"{check['status']}: {check['detail']}. {check['remedy']}"
            for name, check in self.checks.items()
            if check["status"] != "ok" and check["detail"] != "not checked"
        }


@pytest.fixture(params=VENUES)
async def clinic(request, tmp_path):
    keys, tape = {"api_key": KEY, "api_secret": SECRET}, btc_tape([50_000] * 10_000)
    rules = {"min_notional": {}} if request.param == "okx" else {}  # it has none
    async with LocalExchange(tape, venue_stack(request.param, **rules), **keys) as exchange:
        exchange.step()
        exchange.play(speed=20)
        yield Clinic(exchange, request.param, tmp_path / "state")


on_binance = pytest.mark.parametrize("clinic", ["binanceusdm"], indirect=True)
on_spot_too = pytest.mark.parametrize("clinic", [*VENUES, SPOT], indirect=True)


@on_spot_too
async def test_a_good_day_passes_and_changes_nothing(clinic):
    assert await clinic.wrong("--live") == {}
    assert list(clinic.checks) == [
        *("address", "clock", "symbols", "rules", "key", "key_rights", "account", "leverage"),
        *("market_stream", "account_stream", "disk", "journal", "control", "settings", "limits"),
    ]
    assert (clinic.exchange.orders, list(clinic.folder.parent.iterdir())) == ([], [])


@on_spot_too
async def test_the_test_order_is_one_order_that_is_cancelled_and_the_capture_has_no_secret(clinic):
    assert await clinic.wrong("--test-order", "--capture", "replies.json") == {}
    assert (
        f"a bid for {0.001 if clinic.venue == 'okx' else 0.002} {market_on(clinic.venue)} at 45000"
        in clinic.checks["test_order"]["detail"]
    )
    status = clinic.exchange.status()
    assert (status["orders"], status["open_orders"], status["fills"]) == (1, 0, 0)
    text = (clinic.folder.parent / "replies.json").read_text()
    replies = json.loads(text)["replies"]
    assert sum(reply["request"] == "account stream" for reply in replies) >= 2
    assert not any(word in text for word in (KEY, SECRET, PASSWORD, "signature=", "127.0.0.1"))
    private = {"binanceusdm": ["listenKey"], "bybit": ["id", "userID", "apiKey", "ips"], "okx": ["uid", "ip"]}
    private = private.get(clinic.venue, ["uid"])
    bodies = [reply["body"] for reply in replies if isinstance(reply["body"], dict)]
    bodies = [inner for body in bodies for inner in body.get("data") or [body.get("result", body)]]
    holder = next(body for body in bodies if private[-1] in body)
    assert {holder[name] for name in private} == {"<removed>"}


@pytest.mark.parametrize(
    ("condition", "options", "check", "words"),
    [
        ("blocked_country", {}, "address", "failed: .* does not serve the country"),
        ("clock_drift", {"seconds": 40}, "clock", r"warning: this machine is (39|40)\.\d+ s behind"),
        ("delisting", {}, "symbols", "failed: .*(not trading|lists no|came back empty)"),
        ("key_rights", {"trade": False}, "key_rights", "failed: the key may not trade"),
        ("key_rights", {"withdraw": True}, "key_rights", "warning: the key may withdraw"),
        ("hedge_mode", {}, "account", "failed: .* hedge mode"),
        (
            "account_kind",
            {"kind": "credits"},
            "account",
            "failed: .*(BNFCR|holds USDC but no USDT|futures mode)",
        ),
        ("foreign_order", {}, "account", "warning: there are open orders in BTC-?USDT"),
        ("private_down", {"seconds": 600}, "account_stream", "failed: .* websockets"),
    ],
)
async def test_each_fault_shows_in_its_own_check_alone(clinic, condition, options, check, words):
    clinic.exchange.inject(condition, **options)
    wrong = await clinic.wrong()
    assert list(wrong) == [check]
    assert re.match(words, wrong[check]), wrong


@on_spot_too
async def test_a_wrong_or_missing_key_leaves_the_public_checks(clinic):
    wrong = await clinic.wrong("--test-order", env=KEYS | {"TAPEWISE_API_SECRET": "another-secret"})
    assert list(wrong) == ["key"]
    assert "refuses the API key" in wrong["key"]
    assert (clinic.checks["market_stream"]["status"], clinic.exchange.orders) == ("ok", [])
    assert clinic.checks["test_order"]["remedy"] == "Fix the key first"
    assert "Set TAPEWISE_API_KEY" in (await clinic.wrong(env={}))["key"]
    if clinic.venue == "okx":
        wrong = await clinic.wrong(env=KEYS | {"TAPEWISE_API_PASSWORD": ""})
        assert "Set TAPEWISE_API_PASSWORD" in wrong["key"]


@on_binance
async def test_a_bundle_is_held_against_the_rules_the_leverage_and_the_limits(clinic):
    flow_follower().save(clinic.folder.parent / "bundle")
    base = "--policy", "bundle", *GOOD
    [(name, text)] = (await clinic.wrong(base=base)).items()
    assert (name, text[:41]) == ("rules", "warning: the policy takes min_notional 50")
    async with client_of(clinic.exchange) as client:
        await client.set_leverage(5, BTC)
    wrong = await clinic.wrong("--limit", "max_position=0.002", base=base)
    assert "5x on cross margin for BTCUSDT, but the bundle was trained with 20x" in wrong["leverage"]
    assert "warning: max_position is below the policy's largest position" in wrong["limits"]
    clinic.exchange.inject("rules", tick_size=0.5)
    assert "failed: the bundle does not fit: tick size 0.5" in (await clinic.wrong(base=base))["rules"]


@on_binance
async def test_settings_that_a_live_run_needs_fail_only_with_live(clinic):
    assert {text.partition(":")[0] for text in (await clinic.wrong(base=())).values()} == {"warning"}
    wrong = await clinic.wrong("--live", base=())
    assert [name for name, text in wrong.items() if text.startswith("failed")] == ["rules", "disk", "limits"]


@on_binance
async def test_limits_that_let_nothing_through_or_never_bind(clinic):
    wrong = await clinic.wrong("--limit", "max_order_notional=20", "--test-order")
    assert "failed: max_order_notional is below BTCUSDT's smallest order, 50.00" in wrong["limits"]
    assert ("would pass max_order_notional" in wrong["test_order"], clinic.exchange.orders) == (True, [])
    loose = (await clinic.wrong("--limit", "max_position=10", "--limit", "max_daily_loss=20000"))["limits"]
    assert "is the whole wallet" in loose
    assert "need 25,000.00 of margin" in loose


@on_binance
async def test_the_journal_the_folder_and_the_port(clinic):
    async with clinic.rig() as rig:
        rig.connection.risk.halt("a made-up cause")
        assert "a run is trading from" in (await clinic.wrong())["journal"]
    assert (
        "a made-up cause. Check the account, then start with --accept 1" in (await clinic.wrong())["journal"]
    )
    assert await clinic.wrong("--accept", "1") == {}
    (clinic.folder / "journal.sqlite").write_bytes(b"")
    (clinic.folder / "file").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        wrong = await clinic.wrong("--port", taken.getsockname()[1], "--record", "state/file/tape")
    assert re.match("failed: .* is damaged", wrong["journal"])
    assert "failed: cannot write in" in wrong["disk"]
    assert "failed: cannot listen" in wrong["control"]


@on_binance
async def test_an_address_that_does_not_answer_and_a_run_on_a_tape(clinic):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = await clinic.run("--url", f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert done.returncode == 1
    assert done.stdout.startswith("failed   address         a call to binanceusdm at 127.0.0.1 failed")
    assert "Not ready: 4 ok, 10 with a warning, 1 failed." in done.stdout
    assert "pass --exchange, and no tape" in forks.refusal("doctor", "--tape", "tape")


@pytest.mark.parametrize("fault", ["reply_503", "not_found", "request_late"])
async def test_a_test_order_with_no_answer_is_sent_once_and_still_cancelled(clinic, fault):
    clinic.exchange.inject(fault)
    assert await clinic.wrong("--test-order") == {}
    assert (len(clinic.exchange.orders), clinic.exchange.status()["open_orders"]) == (1, 0)


async def test_a_refused_test_order_fails(clinic):
    clinic.exchange.inject("refusal")
    assert "was refused" in (await clinic.wrong("--test-order"))["test_order"]


@on_binance
async def test_a_signal_does_not_leave_the_test_order_behind(clinic):
    clinic.exchange.inject("private_silent")
    with forks.running(*clinic.flags("--test-order"), cwd=clinic.folder.parent, env=KEYS) as command:
        await until(lambda: clinic.exchange.status()["open_orders"], 120)
        command.process.terminate()
        done = await asyncio.to_thread(command.finished)
    assert (done.returncode, clinic.exchange.status()["open_orders"]) == (1, 0)


async def test_silent_streams_fail(clinic, monkeypatch):
    for module in (streams, trial_order):
        monkeypatch.setattr(module, "PATIENCE_S", 0.3)
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    clinic.exchange.inject("private_silent")
    clinic.exchange.inject("silent_subscription", times=100)
    config = RunConfig(exchange={"name": clinic.venue, "url": clinic.exchange.url, "symbols": [BTC]})
    run, found = examination._subject_of(config, False, None), {}
    await examination._run_checks(run, (*examination._CHECKS, examination._TEST_ORDER), found.__setitem__)
    assert [name for name in found if found[name].status == "failed"] == ["market_stream", "test_order"]
    assert f"no price of {market_on(clinic.venue)} came" in found["market_stream"].detail
    assert "the account's stream did not say so" in found["test_order"].detail
    assert clinic.exchange.status()["open_orders"] == 0
