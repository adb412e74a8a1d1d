import pytest

import tapewise as tw
from tapewise.rl_env import ActionDecoder, ObservationBuilder, make_rl_policy

from support.markets import SECOND, T0, Script, feed, paper, trades


def policy(model, symbols=1, builder=None, decoder=None, **cadence):
    builder, decoder = builder or ObservationBuilder(window_size=1), decoder or ActionDecoder()
    return make_rl_policy(model, symbols, observation_builder=builder, action_decoder=decoder, **cadence)


def test_the_policy_hears_of_its_fills():
    model, builder = Script([], then=[1, 0, 0]), ObservationBuilder(window_size=1)
    runner, broker = paper(policy(model, builder=builder))
    feed(runner, trades([100, 100, 103, 103]))
    assert [observation[1:].tolist() for observation in model.seen] == [[0, 0], [1, 0], [1, 3], [1, 3]]
    assert len(broker.fills_list()) == 1
    assert builder.build().tolist() == model.seen[-1].tolist()


def test_it_keeps_the_cadence():
    model = Script([])
    feed(paper(policy(model, decide_every=4))[0], trades(range(100, 110)))
    assert [observation[0] for observation in model.seen] == pytest.approx([1, 1.04, 1.08])


def test_discrete_actions_take_the_decoders_qty():
    runner, broker = paper(policy(Script([1, 0, 2], then=0), decoder=ActionDecoder(max_position=5, qty=2)))
    feed(runner, trades([100] * 5))
    assert [(fill["side"], fill["quantity"]) for fill in broker.fills_list()] == [("buy", 2), ("sell", 4)]


def test_several_symbols_take_dict_actions_and_their_own_decoders():
    model = Script([], then={"1": [1, 0, 0], "2": [-1, 0, 0]})
    decoders = {1: ActionDecoder(max_position=1), 2: ActionDecoder(max_position=3)}
    runner, broker = paper(policy(model, [1, 2], decoder=decoders), symbols=2)
    for step in range(6):
        runner.on_trade(1 + step % 2, 100, 50, step % 2 == 0, T0 + step * SECOND)
    assert [broker.stack.account().position(symbol) for symbol in (1, 2)] == [1, -3]
    assert model.seen[-1]["account"] == pytest.approx([10_000 - 0.2, 400, 0])


def test_a_builder_needs_only_three_methods():
    class Counting:
        def reset(self):
            self.count = 0

        def on_trade(self, price, qty, is_buy, ts_ns):
            self.count += 1

        def build(self):
            return [self.count]

    model = Script([])
    feed(paper(policy(model, builder=Counting(), decide_every=2))[0], trades([100] * 5))
    assert [observation.tolist() for observation in model.seen] == [[1], [3], [5]]


def test_a_policy_starts_afresh_in_each_runner():
    reused = policy(Script([], then=[1, 0, 0]))
    for _ in range(2):
        runner, broker = paper(reused)
        feed(runner, trades([100] * 3))
        assert len(broker.fills_list()) == 1


def test_rules_that_differ_from_the_registrys_get_a_warning():
    with pytest.warns(RuntimeWarning, match="tick_size 0.5 in the registry but 0.01"):
        paper(policy(Script([])), tick_size=0.5)


def test_bad_parts_are_named():
    class Own(ActionDecoder):
        def decode(self, action, mid_price, current_position):
            return {}

    with pytest.raises(ValueError, match="predict"):
        policy(object())
    with pytest.raises(ValueError, match="wrap the model"):
        policy(Script([]), decoder=Own())
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        feed(paper(policy(Script([[1, 0]])))[0], trades([100]))


@pytest.mark.parametrize("strategy", [tw.Momentum, tw.MarketMaker])
def test_a_built_in_trades_within_its_size_and_goes_on_from_its_state(strategy):
    first, second = strategy([1]), strategy([1])
    runner, broker = paper(first, tick_size=0.1, lot_size=0.001, min_notional=50)
    runner.replay(tw.synthesize(trades=20_000, seed=4))
    position, most = 0, 0
    for fill in broker.fills_list():
        position += fill["quantity"] * (1 if fill["side"] == "buy" else -1)
        most = max(most, abs(position) * fill["price"])
    assert 400 < most < 2600
    assert {fill["is_maker"] for fill in broker.fills_list()} == {strategy is tw.MarketMaker}
    second.set_state(first.get_state())
    assert second.get_state() == first.get_state() != {}
