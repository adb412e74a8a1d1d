import json
import random

import numpy as np
import pytest

from tapewise.replay.arrays import check_events
from tapewise.replay.importing import messages, sequencing
from tapewise.replay.synth import synthesize
from tapewise.replay.tables import delimited
from tapewise.venue.errors import InputError
from tapewise.venue.events import Kind

from support.tapes import (
    SELL,
    T0_MS,
    T0_NS,
    book_history,
    books,
    imported,
    json_lines,
    notes_of,
    trades_of,
    write,
)

HOUR_MS = 3_600_000
MIDNIGHT_MS = T0_MS // (24 * HOUR_MS) * 24 * HOUR_MS


def binance(event, update_id, **fields):
    return {"e": event, "s": "ETHUSDT", "T": T0_MS + update_id, "u": update_id, **fields}


def ticker(update_id, bid, ask):
    return binance("bookTicker", update_id, b=bid[0], B=bid[1], a=ask[0], A=ask[1])


def diff(update_id, follows, bids=(), asks=()):
    return binance("depthUpdate", update_id, U=follows + 1, pu=follows, b=[*bids], a=[*asks])


def snapshot(update_id, bids, asks):
    return {"lastUpdateId": update_id, "T": T0_MS + update_id, "bids": [*bids], "asks": [*asks]}


def recorded(tmp_path, found, **options):
    text = "".join(f"{T0_NS + i} {json.dumps(message)}\n" for i, message in enumerate(found))
    tape = imported(write(tmp_path / "recording", text), **options)
    check_events(tape.events)
    return tape


def test_a_late_diff_does_not_undo_a_newer_quote(tmp_path):
    opening = snapshot(1, [(10, 1), (9, 1), (8, 1)], [(11, 1)])
    tape = recorded(tmp_path, [opening, ticker(5, (9, 7), (10, 2)), diff(3, 1, [(10, 4), (9, 4), (8, 4)])])
    assert book_history(tape)[-1] == ({9: 7, 8: 4}, {10: 2, 11: 1})


def exchange(rng):
    """A random book's messages in the order sent, and its true state after each update id."""
    book, changed, truth, sent, last_diff = ({1: 1}, {20: 1}), (set(), set()), {}, [], 0
    for update_id in range(1, 400):
        side = rng.randrange(2)
        price = rng.randint(max(book[0]) + 1, 20) if side else rng.randint(1, min(book[1]) - 1)
        if price in book[side] and len(book[side]) > 1 and rng.random() < 0.7:
            del book[side][price]
        else:
            book[side][price] = rng.randint(1, 9)
        changed[side].add(price)
        truth[update_id] = dict(book[0]), dict(book[1])
        sent.append((update_id, ticker(update_id, max(book[0].items()), min(book[1].items()))))
        if update_id % 7 == 0:
            levels = [[(p, book[side].get(p, 0)) for p in changed[side]] for side in (0, 1)]
            sent.append((update_id + rng.randint(0, 6), diff(update_id, last_diff, *levels)))
            changed, last_diff = (set(), set()), update_id
        if update_id == 24:
            sent.append((50, snapshot(update_id, book[0].items(), book[1].items())))
    return [message for _, message in sorted(sent, key=lambda pair: pair[0])], truth


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("market", ["futures", "spot"])
def test_streams_that_overtake_each_other_fuse_into_the_true_book(tmp_path, monkeypatch, seed, market):
    monkeypatch.setattr(sequencing, "_WINDOW", 80)
    monkeypatch.setattr(messages, "_FLUSH_LINES", 25)
    found, truth = exchange(random.Random(seed))
    if market == "spot":  # where only diffs have a time, and quotes no event name
        for message in found:
            time, _ = message.pop("T"), message.pop("pu", None)
            message.update({"E": time} if "U" in message else {"e": None})
    tape = recorded(tmp_path, found)
    last_by_id = {}
    for row, (bids, asks) in books(tape.events):
        true_bids, true_asks = truth[row["id"]]
        assert (max(bids.items()), min(asks.items())) == (max(true_bids.items()), min(true_asks.items()))
        last_by_id[row["id"]] = dict(bids), dict(asks)
    assert all(last_by_id[update_id] == truth[update_id] for update_id in range(28, 400, 7))
    assert "gap" not in notes_of(tape)


def test_gaps_and_crossed_levels_are_mended_and_told(tmp_path):
    found = [snapshot(1, [(10, 1)], [(11, 1), (13, 1)]), diff(2, 1), diff(9, 8, [(12, 1)])]
    tape = recorded(tmp_path, [*found, ticker(10, (5, 1), (5, 1))])
    assert book_history(tape)[-1] == ({10: 1, 12: 1}, {13: 1})
    for told in ("1 gap", "removed 1 book level", "bid was not below"):
        assert told in notes_of(tape)


def test_trades_marks_and_funding_in_a_recording(tmp_path):
    trade = binance("trade", 2, t=7, p="10", q="1", m=True, X="MARKET")
    mark = {"e": "markPriceUpdate", "s": "ETHUSDT", "E": T0_MS + 3, "p": "10.5", "T": MIDNIGHT_MS}
    found = [
        {"result": None, "id": 1},
        ticker(2, (9, 1), (11, 1)),
        {"stream": "ethusdt@trade", "data": trade},
        trade | {"X": "INSURANCE_FUND"},
        trade | {"p": "0"},
        trade | {"e": "aggTrade", "a": 1},
        mark | {"r": "0.0001"},
        mark | {"r": "0.0002"},
    ]
    tape = recorded(tmp_path, found)
    assert trades_of(tape) == [(2, 10, 1, SELL)]
    assert tape.events[["kind", "recv_ts_ns"]][:2].tolist() == [
        (Kind.TRADE, T0_NS + 2),
        (Kind.CLEAR, T0_NS + 1),
    ]
    assert (tape.info()["marks"], tape.funding.tolist()) == (2, [(MIDNIGHT_MS * 10**6, 1, 0.0002)])
    for told in ("1 insurance-fund print", "1 print with a price of zero", "repeat"):
        assert told in notes_of(tape)


@pytest.mark.parametrize("bad", ['{"e": "tra', '{"e": "trade", "T": 1}', "[1]", '{"data": 5}'])
def test_a_bad_line_is_named_or_skipped(tmp_path, bad):
    path = write(tmp_path / "a", json_lines([ticker(1, (9, 1), (11, 1))]) + bad)
    with pytest.raises(InputError, match=r"line 2: .*--skip-bad-rows"):
        imported(path)
    assert book_history(imported(path, skip_bad_rows=True)) == [({9: 1}, {11: 1})]


def bybit(kind, ms, bids, asks):
    data = {"s": "ETHUSDT", "b": bids, "a": asks, "seq": ms}
    return {"topic": "orderbook.500.ETHUSDT", "type": kind, "ts": T0_MS + ms, "data": data}


DEPTH = [({10: 1, 9: 2}, {11: 3}), ({9: 2}, {10: 4, 11: 3}), ({8: 5}, {12: 6})]
CHANGES = [(0, 1, "bid", 10, 1), (0, 1, "bid", 9, 2), (0, 1, "ask", 11, 3), (1, 0, "bid", 10, 0)]
CHANGES += [(1, 0, "ask", 10, 4), (2, 1, "bid", 8, 5), (2, 1, "ask", 12, 6)]
DEPTH_FILES = {
    "Bybit": json_lines(
        [
            bybit("snapshot", 0, [["10", "1"], ["9", "2"]], [["11", "3"]]),
            bybit("delta", 1, [["10", "0"]], [["10", "4"]]),
            bybit("snapshot", 2, [["8", "5"]], [["12", "6"]]),
        ]
    ),
    "Tardis L2": "timestamp,is_snapshot,side,price,amount\n"
    + "".join(f"{T0_MS + ms},{bool(whole)},{side},{p},{q}\n" for ms, whole, side, p, q in CHANGES),
    "Binance depth": "timestamp,last_update_id,side,update_type,price,qty\n"
    + "".join(
        f"{T0_MS + ms},{ms},{s[0]},{('set', 'snap')[whole]},{p},{q}\n" for ms, whole, s, p, q in CHANGES
    ),
    "Tardis snapshots": "timestamp,"
    + ",".join(
        f"{side}[{i}].{part}" for i in (0, 1) for side in ("asks", "bids") for part in ("price", "amount")
    )
    + f"\n{T0_MS},11,3,10,1,,,9,2\n{T0_MS + 1},10,4,9,2,11,3,,\n{T0_MS + 2},12,6,8,5,,,,\n",
}


@pytest.mark.parametrize("chunk_characters", [1, 1 << 20])
@pytest.mark.parametrize("layout", DEPTH_FILES)
def test_layouts_of_depth(tmp_path, monkeypatch, layout, chunk_characters):
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTERS", chunk_characters)
    tape = imported(write(tmp_path / "a", DEPTH_FILES[layout]))
    check_events(tape.events)
    assert book_history(tape) == DEPTH


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0], [1, 2, 0]])
@pytest.mark.parametrize("header", ["", "update_id,bid,bid_size,ask,ask_size,transaction_time,event_time\n"])
def test_quotes_alone_leave_no_stale_levels(tmp_path, header, order):
    rows = [f"{i + 1},{10 + i},1,{12 + i},2,{T0_MS + i},{T0_MS + 9}\n" for i in order]
    tape = imported(write(tmp_path / "a", header + "".join(rows)))
    assert book_history(tape) == [({10 + i: 1}, {12 + i: 2}) for i in range(3)]


def test_a_tape_imports_to_itself(tmp_path):
    tape = synthesize(trades=5_000, seed=1, symbols=2, book=True).save(tmp_path / "tape")
    again = imported(tmp_path / "tape")
    assert np.array_equal(again.events, tape.events)
    assert again.symbols == tape.symbols


@pytest.mark.parametrize(
    "text",
    [
        "calc_time,funding_interval_hours,last_funding_rate\n{0},8,0.0001\n{1},8,-0.0002\n",
        "[[{0},0.0001,0,0,0,0],[{1},-0.0002,0,0,0,0]]",
        '[{{"fundingTime":{1},"fundingRate":"-2e-4","markPrice":"5"}},{{"fundingTime":{0},"fundingRate":1e-4}}]',
        "Time,Funding Rate\n2024-06-20 00:00,0.0100%\n2024-06-20 08:00,-0.0200%\n",
        "timestamp,funding_timestamp,funding_rate,mark_price\n{0},{0},0.0001,5\n{0},{2},0.5,\n{0},{2},-0.0002,5\n",
    ],
)
def test_layouts_of_funding(tmp_path, text):
    due_ms = MIDNIGHT_MS + 8 * HOUR_MS
    tape = imported(write(tmp_path / "a", text.format(MIDNIGHT_MS, due_ms + 3, due_ms))).save(
        tmp_path / "tape"
    )
    assert tape.funding.tolist() == [(MIDNIGHT_MS * 10**6, 1, 0.0001), (due_ms * 10**6, 1, -0.0002)]


def test_funding_in_local_time_needs_its_zone(tmp_path):
    path = write(tmp_path / "a", "Date,Funding Rate\n2024-06-20 02:00,0.0001\n2024-06-20 10:00,0.0001\n")
    with pytest.raises(InputError, match=r"--timezone \+02:00"):
        imported(path)
    assert imported(path, timezone="+02:00").funding["ts_ns"][0] == MIDNIGHT_MS * 10**6


def test_bybit_trades_in_a_recording_with_iso_receive_times(tmp_path):
    trade = {"T": T0_MS + 2, "s": "ETHUSDT", "S": "Sell", "v": "1", "p": "10", "i": "a-b"}
    line = json.dumps({"topic": "publicTrade.ETHUSDT", "data": [trade]})
    tape = imported(write(tmp_path / "a", f"2024-06-20T16:13:20.005Z {line}\n"))
    assert trades_of(tape) == [(2, 10, 1, SELL)]
    assert tape.trades["recv_ts_ns"][0] == T0_NS + 5_000_000
