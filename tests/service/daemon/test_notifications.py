"""What `notify` and `heartbeat` send, to receivers on loopback."""

import email
import email.policy
import socket
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from pydantic import SecretStr

import tapewise as tw
from tapewise.service.config import load_config
from tapewise.service.monitoring import notifications
from tapewise.service.monitoring.messengers import outboxes_for

from support.daemon import eventually, running_node, started
from support.forks import refusal, tapewise
from support.receiver import receiver
from support.rehearsal import holding, rehearsal

QUICK = {"fast_trades": 3, "slow_trades": 20, "threshold_bps": 0.1}
SECRET = "a-secret-path"


def events(received):
    return {message["title"].rpartition(": ")[2]: message for message in received}


def test_a_live_run_tells_of_its_start_fills_a_halt_with_its_remedy_and_its_stop(tmp_path):
    with rehearsal(tmp_path) as live, receiver() as (received, url):
        live.env |= {"TAPEWISE_NOTIFY": url.replace("http", "json") + SECRET, "TAPEWISE_NOTIFY_FILLS": "true"}
        live.hold(1)
        with live.daemon() as daemon:
            holding(daemon, 1)
            eventually(lambda: "1 fill" in events(received))
            live.inject("liquidation")
            eventually(lambda: "halted" in events(received))
            daemon.stop()
            assert SECRET not in daemon.log
    told = events(received)
    assert list(told) == ["started", "1 fill", "liquidation", "halted", "stopped"]
    assert told["started"]["message"] == "equity: 10,000.00\npositions: none"
    assert [message["message"] for message in received if "fill" in message["title"]] == [
        "buy 1 SOLUSDT at 100",
        "sell 1 SOLUSDT at 100",
    ]
    assert (told["halted"]["type"], told["halted"]["message"][-30:]) == (
        "failure",
        " `tapewise resume --accept 1`.",
    )
    assert told["stopped"]["message"].startswith("stopped by SIGTERM\n")


def test_mail_has_the_users_text_as_text_and_a_failure_is_told(tmp_path):
    mails = []

    async def handle(server, session, envelope):
        mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (server := Controller(SimpleNamespace(handle_DATA=handle), "127.0.0.1", port)).start()
    try:
        (tmp_path / "addresses").write_text(
            f"mailto://127.0.0.1:{port}?from=bot@example.com&to=me@example.com\n"
        )
        tw.synthesize(trades=100, seed=1).save(tmp_path / "tape")
        (tmp_path / "bad.py").write_text(
            "import tapewise as tw\nclass Bad(tw.Strategy):\n"
            "    def on_trade(self, ctx, trade): raise ValueError('<b>x')"
        )
        env = {"TAPEWISE_NOTIFY_FILE": "addresses"}
        assert (
            tapewise("run", "--tape", "tape", "--strategy", "bad.py:Bad", cwd=tmp_path, env=env).returncode
            == 1
        )
    finally:
        server.stop()
    assert [mail["Subject"].rpartition(": ")[2] for mail in mails] == ["started", "stopped"]
    assert (mails[1].get_content_type(), "ValueError: <b>x" in mails[1].get_content()) == ("text/plain", True)


def test_a_receiver_that_hangs_holds_up_neither_the_run_nor_the_others_and_the_heartbeat_goes_on(tmp_path):
    tw.synthesize(trades=2_000, seed=1).save(tmp_path / "tape")
    with (
        socket.create_server(("127.0.0.1", 0)) as mute,
        receiver() as (received, url),
        receiver() as (beats, pulse),
    ):
        hangs = f"json://127.0.0.1:{mute.getsockname()[1]}/"
        env = {
            "TAPEWISE_NOTIFY": f"{hangs} {url.replace('http', 'json')}",
            "TAPEWISE_HEARTBEAT": pulse + SECRET,
        }
        flags = "--tape", "tape", "--strategy", "momentum", "--speed", "5"
        with started(tmp_path, "run", *flags, env=env | {"TAPEWISE_HEARTBEAT_SECONDS": "1"}) as daemon:
            eventually(lambda: len(beats) >= 2)
            assert daemon.stop()["trades"] > 0
    assert (list(events(received)), set(beats)) == (["started", "stopped"], {f"/{SECRET}"})


async def test_a_days_summary_and_fills_in_batches(monkeypatch, tmp_path):
    tw.synthesize(trades=3_000, seed=1).save(tmp_path / "tape")
    told = []
    teller = notifications.Notifications([SimpleNamespace(post=told.append)], "run")
    async with running_node(tape=tmp_path / "tape", strategy="momentum", params=QUICK, speed=2_000) as node:
        before = node.board.summary()
        teller.follow(node.board, with_fills=True)
        teller._on_started()
        await node.task
        monkeypatch.setattr(notifications, "_today", lambda: "tomorrow")
        node.bus.ticks.publish()
        node.bus.ticks.publish()
        teller.tell_of_stop("done", has_failed=False)
        after = node.board.summary()
    fills, gain = after["fills"] - before["fills"], after["equity_at_mark"] - before["equity_at_mark"]
    [day] = (message["text"] for message in told if message["event"].startswith("summary of 20"))
    assert (f"fills: {fills}\n" in day, f"PnL: {gain:+,.2f}" in day) == (True, True)
    batches = [int(message["event"].split()[0]) for message in told if "fill" in message["event"]]
    assert (len(batches) <= 2, sum(batches)) == (True, fills)
    assert fills > 5


def test_the_usual_services_addresses_are_read_and_a_bad_one_is_refused_unseen(tmp_path):
    usual = (
        "tgram://123456789:abcdefg_hijklmnop/12345",
        "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
    )
    assert len(outboxes_for([SecretStr(each) for each in (*usual, f"discord://{'1' * 18}/{'t' * 64}")])) == 3
    tw.synthesize(trades=10, seed=1).save(tmp_path / "tape")
    env = {"TAPEWISE_NOTIFY": f"nothing://{SECRET}"}
    message = refusal("run", "--tape", "tape", "--strategy", "hold", cwd=tmp_path, env=env)
    assert ("address 1 of `notify`" in message, SECRET in message) == (True, False)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("notify_fills = true", "notify_fills needs notify"),
        ("heartbeat_seconds = 5", "heartbeat_seconds needs heartbeat"),
        ('keep = "30d"', "keep needs state"),
        (f'heartbeat = "ftp://{SECRET}"', "must start with https://"),
        (f"notify = '[\"{SECRET}'", "notify"),
    ],
)
def test_a_setting_that_could_do_nothing_is_refused(tmp_path, text, words):
    (tmp_path / "run.toml").write_text(text)
    with pytest.raises(tw.InputError, match=words) as refused:
        load_config(tmp_path / "run.toml")
    assert SECRET not in str(refused.value)
