"""Bad formulas and files, the limits, and the parser under fuzzing."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tapewise as tw
from tapewise.strategies.bundles.storage import load_arrays, save_arrays
from tapewise.strategies.formulas.files import read_features
from tapewise.strategies.formulas.formula_set import FormulaSet
from tapewise.strategies.formulas.words import Words
from tapewise.venue.events import Kind

from support.formulas import env_on, market, random_bundle

TAPE = market(300)


def refusal(features, tape=TAPE):
    with pytest.raises(tw.InputError) as error:
        tw.compute_features(tape, features)
    return str(error.value)


def test_an_unknown_word_gets_the_name_the_place_and_the_nearest_word():
    assert refusal({"fine": "mid", "trend": 'log(mid / emma(mid, "30s"))'}).splitlines() == [
        "feature 'trend', column 11: unknown word 'emma' (did you mean 'ema'?)",
        '    log(mid / emma(mid, "30s"))',
        "              ^",
    ]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("ema(mid, 30s)", "Put a span in quotes"),
        ("ema(mdi, 3)", "did you mean 'mid'"),
        ("ema(mid)", "write ema(x, window)"),
        ("mid ^ 2", "write ** for a power"),
        ("mid[-1]", "write lag(x, n)"),
        ("lag(mid, -1)", "a whole number from 1"),
        ('close("1M")', "must be a span"),
        ("0,5 * mid", "a decimal point"),
        ("pnl", "only a reward"),
        ('of("ETHUSDT", position)', "the trader's own"),
        ('of("SOLUSDT", price)', "watches SOLUSDT, but the tape has only BTCUSDT, ETHUSDT"),
        ('column("rsi")', "only candles from a file with that column"),
        ("__import__('os').system('true')", "cannot hold this"),
        ("mid.__class__", "cannot hold this"),
        ("(lambda: 1)()", "cannot hold this"),
        ("mid+" * 500 + "1", "2,001 characters, and the limit is 2,000"),
        ("-" * 65 + "mid", "nested more than 64"),
        ("(" * 900 + "1" + ")" * 900, "feature 'x'"),
        ("mean(mid, 1000001)", "from 1 to 1,000,000"),
        ("mean(position, 1001)", "at most 1,000 values"),
        ("+".join(f"mean(mid, {999_000 + n})" for n in range(20)), "MB, and the limit is 512"),
    ],
)
def test_a_bad_formula_is_refused_with_its_cause(formula, message):
    assert message in refusal({"x": formula})


def test_a_formula_pasted_from_a_document_means_the_same():
    pasted = "MID\u00a0\u2212 2 \u00d7 EMA(mid, \u201c3s\u201d)"
    frame = tw.compute_features(TAPE, {"pasted": pasted, "typed": 'mid - 2 * ema(mid, "3s")'})
    assert frame["pasted"].to_list() == frame["typed"].to_list()


def test_a_set_is_refused_past_its_limits():
    assert "limit is 256" in refusal({f"x{n}": "mid" for n in range(257)})
    assert "limit is 16" in refusal({f"x{n}": f'of("C{n}", mid)' for n in range(17)})
    assert "limit is 32" in refusal({f"x{n}": f'close("{n + 1}s")' for n in range(33)})
    many = {f"x{n}": "+".join(f"mid * {n}.{k}" for k in range(1, 50)) for n in range(40)}
    assert "more than 4,096 operations" in refusal(many)


def test_a_stream_that_the_tape_lacks_is_named():
    bookless = market(300, book=False)
    assert "no order book of BTCUSDT, which these formulas need: b" in refusal(
        {"a": "mid", "b": "ofi"}, bookless
    )
    events = TAPE.events
    one_book = tw.Tape.from_events(events[(events["symbol_id"] == 1) | (events["kind"] == 0)], TAPE.symbols)
    assert "on a feed the quotes in x would differ" in refusal({"x": 'of("ETHUSDT", mid)'}, one_book)
    assert len(tw.compute_features(one_book, {"x": 'of("ETHUSDT", price)'}))
    with pytest.warns(RuntimeWarning, match="no funding of BTCUSDT"):
        tw.compute_features(one_book, {"x": "funding_rate"})
    with pytest.warns(RuntimeWarning, match="sums 90 levels of the book, and the tape's has"):
        tw.compute_features(one_book, {"x": "bid_depth(90)"})


@pytest.mark.parametrize("thin_id", [1, 2])
def test_too_few_levels_are_named_for_any_traded_symbol(thin_id):
    deep = tw.synthesize(trades=300, seed=4, book=True)
    events = deep.events.copy()
    keep = events["kind"] == Kind.TRADE.value
    keep[np.flatnonzero((events["kind"] == Kind.LEVEL.value) & (events["qty"] > 0))[0]] = True
    events["more"] = 0
    tapes = {1: deep, 2: deep} | {thin_id: tw.Tape.from_events(events[keep], deep.symbols)}
    with pytest.warns(RuntimeWarning, match="sums 2 levels of the book, and the tape's has 1"):
        env_on(None, {"x": "bid_depth(2)"}, tapes=tapes)


@pytest.mark.parametrize(
    "content",
    [
        b"reward = 'pnl'\n[features]\nb = 'mid'\na = 2",
        b"\xef\xbb\xbfReward = \"pnl\"\r\n\r\n# mine\r\n[Features]\r\n  b = 'mid'  # note\r\n'a' = '2'\r\n",
        b"b = 'mid'\na = 2\nreward = 'pnl'\n",
    ],
)
def test_a_file_is_read_as_people_save_it(content, tmp_path):
    (path := tmp_path / "my features.TOML").write_bytes(content)
    features, reward = read_features(path)
    assert (list(features.items()), reward) == ([("b", "mid"), ("a", "2")], "pnl")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[features]\nx = 'mid'\nreward = 'pnl'", "the reward goes above [features]"),
        ("[features]\nx = mid", "line 2"),
        ("[features]\nx = 'mid'\nx = 'bid'\n", "line 3"),
        ("[feature]\nx = 'mid'", "'feature' must be a name with a formula"),
        ("rewrad = 'pnl'\n[features]\nx = 'mid'", "unknown key 'rewrad'"),
        ("", "at least one feature"),
        ("#" * 2**20 + "\n", "larger than the 1 MB"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_with_its_cause(content, message, tmp_path):
    (path := tmp_path / "features.toml").write_text(content)
    assert message in refusal(path)


@pytest.mark.parametrize("features", [{"x": "open('ran', 'w').write('')"}, "features.toml"])
def test_a_bundle_can_neither_run_code_nor_name_a_file(features, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "features.toml").write_text("x = 'mid'")
    random_bundle(TAPE, {"x": "change(mid, 1)"}).save(path := tmp_path / "a.bundle")
    header, arrays = load_arrays(path, "bundle", 4)
    header["settings"]["symbols"]["1"]["observation"]["features"] = features
    save_arrays(path, "bundle", json.loads(json.dumps(header)), arrays)
    with pytest.raises(tw.InputError, match="is damaged"):
        tw.Bundle.load(path)
    assert not (tmp_path / "ran").exists()


WORDS = [name for name in vars(Words) if not name.startswith("_")]
TOKENS = [
    *WORDS,
    *"()(),,+-*/<>=.[]'\"\\#\0é",
    "**",
    " of",
    " and ",
    " not ",
    '"2s"',
    "3",
    "1e999",
    "0x1",
    "1j",
]


@settings(max_examples=1_500)
@given(st.lists(st.sampled_from(TOKENS), max_size=12).map("".join) | st.text(max_size=30))
def test_any_text_is_parsed_or_refused(text):
    with suppress(tw.InputError):
        assert FormulaSet({"x": text}, text).features


def _calls(x):
    window, n = st.sampled_from(["1", "3", '"1ms"', '"2s"']), st.sampled_from(["1", "2", "5"])
    forms = [
        ("({} {} {})", x, st.sampled_from(["+", "-", "*", "/", "**", "<", "==", "or"]), x),
        ("{}({})", st.sampled_from(["abs", "log", "sqrt", "sign", "tanh", "-"]), x),
        (
            "{}({}, {})",
            st.sampled_from(["sum", "mean", "std", "min", "max", "ema", "lag", "change", "zscore"]),
            x,
            window,
        ),
        ("corr({}, {}, {})", x, x, window),
        ("{}({}, {}, {})", st.sampled_from(["clip", "where"]), x, x, x),
        ("rsi({}, {})", x, n),
    ]
    return st.one_of([st.builds(form.format, *parts) for form, *parts in forms])


LEAVES = ["price", "side", "mid", "ofi", "position", "0", "1e300", "-2.5", 'close("1s")', 'adx("1s", 2)']


@settings(max_examples=250)
@given(st.recursive(st.sampled_from([*LEAVES, 'of("ETHUSDT", qty)']), _calls, max_leaves=6))
def test_any_formula_gives_finite_values_that_no_later_event_changes(formula):
    whole = tw.compute_features(TAPE, {"x": formula})["x"].to_numpy()
    assert np.isfinite(whole).all()
    cut = tw.compute_features(EARLY, {"x": formula})["x"].to_numpy()
    assert cut.tolist() == whole[: len(cut)].tolist()


EARLY = TAPE.slice(None, int(TAPE.trades["ts_ns"][170]))
