"""What holds for any tape and any actions."""

from fractions import Fraction

import numpy as np
import pytest

import tapewise as tw
from tapewise.venue.events import Kind

from support.markets import fills_of, flat, play
from support.parity import generate

SEEDS = range(1000, 1060)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_second_episode_equals_the_first(seed):
    case = generate(seed)
    env = case.env()
    first, first_fills = play(env, case.actions), fills_of(env)
    second = play(env, case.actions)
    assert [flat(o) for o in first[0]] == [flat(o) for o in second[0]]
    assert first[1:] == second[1:]
    assert first_fills == fills_of(env)


@pytest.mark.parametrize("seed", SEEDS)
def test_changing_the_future_changes_nothing_earlier(seed):
    case = generate(seed, liquidates=False)
    events = case.tape.events.copy()
    cut = np.flatnonzero(events["kind"] == Kind.TRADE)[100]
    events["price"][cut:] *= 2
    events["qty"][cut:] *= 3
    honest, altered = case.env(), case.env(tw.Tape.from_events(events, funding=case.tape.funding))
    assert flat(honest.reset()[0]) == flat(altered.reset()[0])
    for action in case.actions:
        expected, got = honest.step(action), altered.step(action)
        if honest._episode.cursor > cut:
            break
        assert (flat(expected[0]), *expected[1:]) == (flat(got[0]), *got[1:])
        assert fills_of(honest) == fills_of(altered)
    assert expected[4]["price"] != got[4]["price"]


@pytest.mark.parametrize("seed", SEEDS)
def test_rewards_sum_to_the_change_in_equity(seed):
    case = generate(seed)
    _, rewards, infos = play(case.env(), case.actions)
    assert sum(rewards) == pytest.approx(infos[-1]["equity_at_mark"] - case.venue["equity"], abs=1e-8)


@pytest.mark.parametrize("seed", SEEDS)
def test_cash_agrees_with_an_exact_ledger(seed):
    case = generate(seed, liquidates=False)
    env = case.env()
    info = play(env, case.actions)[2][-1]
    wallet, books = Fraction(str(case.venue["equity"])), {}
    for fill in fills_of(env):
        price, qty = Fraction(str(fill["price"])), Fraction(str(fill["quantity"]))
        signed = qty if fill["side"] == "buy" else -qty
        held, cost = books.get(fill["symbol"], (0, 0))
        closed = min(abs(held), qty) if held * signed < 0 else 0
        if closed:
            share = closed / abs(held)
            wallet += held * share * price - cost * share
            held, cost = held * (1 - share), cost * (1 - share)
        opened = signed * (qty - closed) / qty
        books[fill["symbol"]] = held + opened, cost + opened * price
        wallet -= round(price * qty * Fraction(2 if fill["is_maker"] else 5, 10_000), 8)
    assert books
    wallet -= Fraction(env.venue_stack.funding().total_paid())
    assert info["equity"] == pytest.approx(float(wallet), abs=1e-6)
    assert {s: float(held) for s, (held, _) in books.items()} == {
        s: env.venue_stack.account().position(s) for s in books
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_exposure_never_passes_max_position(seed):
    """Counted on the venue's side: its position, its working orders and those still on their way."""
    case = generate(seed, liquidates=False)
    env, limit = case.env(), round(case.options["max_position"] * 1e8)
    venue, most, ended = env.venue_stack._simulator.venue, 0, False
    actions = iter(case.actions)
    while not ended:
        ended = env.step(next(actions))[3]
        orders = [
            (o.symbol_id, o.side, o.leaves) for o in (venue.orders[i] for i in range(venue.order_count))
        ]
        sent = (venue.requests[i].request for i in range(venue.inbound.first, venue.inbound.end))
        orders += [(request.symbol_id, request.side, request.qty) for request in sent]
        for market in venue.markets:
            for side in (1, -1):
                unfilled = sum(
                    qty for symbol, own, qty in orders if (symbol, own) == (market.symbol_id, side)
                )
                most = max(most, side * market.position.qty + unfilled)
    assert most == limit
