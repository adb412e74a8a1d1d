"""Formulas in envs: the same values as anywhere else, from a warm start, and a reward."""

import numpy as np
import pytest

import tapewise as tw
from tapewise.rl_env import (
    ActionDecoder,
    FloxTradingEnv,
    FloxVectorEnv,
    ObservationBuilder,
    WalkForwardRL,
    make_rl_policy,
    policy_from_env,
)
from tapewise.workflows.gate import play_env
from tapewise.workflows.parity import trade_on_paper

from support.formulas import EVERY_KIND, OF_THE_TRADER, OF_TRADES, RULES, WATCHING, env_on, market
from support.markets import SECOND, stack
from support.parity import generate

TAPE = market()
OF_THE_MARKET = {name: text for name, text in EVERY_KIND.items() if name not in OF_THE_TRADER}
HOLD = np.full(3, np.nan)


def play(env, seed=None, action=HOLD):
    """The times and observations of one episode."""
    observation, info = env.reset(seed=seed)
    rows, is_over = [(info["ts_ns"], *observation)], False
    while not is_over:
        observation, _, terminated, truncated, info = env.step(action)
        rows.append((info["ts_ns"], *observation))
        is_over = terminated or truncated
    return rows


@pytest.mark.parametrize("cadence", [{}, {"decide_every": 7}, {"decision_interval": "2s"}])
def test_every_episode_starts_warm_and_sees_the_tapes_own_values(cadence):
    computed = tw.compute_features(TAPE, OF_THE_MARKET, **cadence).rows()
    whole = play(env_on(TAPE, OF_THE_MARKET, **cadence))
    first = computed.index(whole[0])
    assert whole[: len(computed) - first] == computed[first:]
    assert 9 * SECOND < whole[0][0] - computed[0][0] < 30 * SECOND
    assert whole[-1][0] == TAPE.trades["ts_ns"][TAPE.trades["symbol_id"] == 1][-1]
    env, starts = env_on(TAPE, OF_THE_MARKET, episode_steps=20, **cadence), set()
    for seed in range(30):
        rows = play(env, seed)
        starts.add(start := whole.index(rows[0]))
        assert rows == whole[start : start + 21]
    assert len(starts) > 20


def test_ideal_fills_take_formulas_too():
    env = FloxTradingEnv.from_tape(TAPE, features=WATCHING, reward="traded - fees", decide_every=5)
    assert play(env, action=0) == play(env_on(TAPE, WATCHING, decide_every=5))
    env.reset()
    _, reward, _, _, info = env.step(1)
    assert reward == pytest.approx(info["price"] - info["unrealized_pnl"])


def test_each_of_many_envs_is_a_single_one():
    options = RULES | {
        "features": EVERY_KIND,
        "reward": "pnl - fees * mid / 1e5",
        "episode_steps": 15,
        "seed": 5,
    }
    many = FloxVectorEnv.from_venue_stack(stack(), num_envs=3, tape=TAPE, **options)
    ones = [env_on(TAPE, **options | {"seed": 5 + index}) for index in range(3)]
    assert many.reset()[0].tolist() == [one.reset()[0].tolist() for one in ones]
    for _ in range(40):
        observations, rewards, *_ = many.step(actions := many.action_space.sample())
        for one, action, observation, reward in zip(ones, actions, observations, rewards, strict=True):
            own, own_reward, _, is_over, _ = one.step(action)
            assert ((one.reset()[0] if is_over else own).tolist(), own_reward) == (
                observation.tolist(),
                reward,
            )


@pytest.mark.parametrize("features", ["stationary", {"x": "position"}])
def test_a_reward_is_its_formula_of_each_steps_own_fills(features):
    formula = "pnl - 2 * fees - traded / 1000 - 0.5 * position ** 2 + change(log(price), 1)"
    env, plain = (
        env_on(TAPE, features, reward=formula, decide_every=9),
        env_on(TAPE, features, decide_every=9),
    )
    moves = tw.compute_features(TAPE, {"x": "change(log(price), 1)"}, decide_every=9)["x"]
    env.reset(), plain.reset()
    for step, share in enumerate([1, 1, -0.5, 0, 1], 1):
        known = len(plain.venue_stack.executor().fills_list())
        (_, reward, *_), (_, pnl, _, _, info) = env.step([share, 0, 0]), plain.step([share, 0, 0])
        fills = plain.venue_stack.executor().fills_list()[known:]
        assert bool(fills) == (step != 2)
        costs = sum(2 * fill["fee"] + fill["price"] * fill["quantity"] / 1000 for fill in fills)
        assert reward == pytest.approx(
            pnl - costs - 0.5 * (info["position"] / 0.04) ** 2 + moves[step], abs=1e-9
        )


def test_a_files_reward_gives_way_to_one_that_is_given(tmp_path):
    (path := tmp_path / "features.toml").write_text("reward = '7'\n[features]\nx = 'side'")
    for options, reward in (
        ({"features": path}, 7),
        ({"features": path, "reward": "8"}, 8),
        ({"features": "prices", "observation_builder": ObservationBuilder(features=path)}, 7),
    ):
        assert env_on(TAPE, **options).step(HOLD)[1] == reward
    with pytest.raises(tw.InputError, match="a reward formula or reward_fn, not both"):
        env_on(TAPE, path, reward_fn=lambda env, ctx: 0.0)


def test_a_history_warms_the_formulas_as_the_whole_tape_does():
    features = {"slow": 'ema(price, "10s") - mean(close("5s"), 9)'} | WATCHING
    split_ns = int(TAPE.trades["ts_ns"][-200])
    earlier, later = TAPE.slice(None, split_ns), TAPE.slice(split_ns, None)
    with pytest.raises(tw.InputError, match=r"too short to warm up slow: it spans \d+.* need 55 s first"):
        env_on(later, features)
    rows = play(env_on(later, features, history=earlier))
    assert rows == [row for row in play(env_on(TAPE, features)) if row[0] >= split_ns]
    for options, message in (({"history": TAPE}, "must end before"), ({"features": "prices"}, "has none")):
        with pytest.raises(tw.InputError, match=message):
            env_on(later, **{"features": features, "history": earlier} | options)


def test_a_test_fold_starts_at_its_first_trade():
    folds = WalkForwardRL(
        venue_stack_factory=stack,
        tape=TAPE,
        train_window_days=60 / 86_400,
        test_window_days=9 / 86_400,
        n_folds=2,
        env_kwargs=RULES | {"features": EVERY_KIND},
    )
    assert [env.reset()[1]["ts_ns"] == env.trades[0][0] for pair in folds for env in pair] == [
        False,
        True,
    ] * 2


class Script:
    def __init__(self, actions):
        self._actions = actions

    def predict(self, observation, deterministic=True):
        values = np.concatenate(list(observation.values())) if isinstance(observation, dict) else observation
        return self._actions[int(np.abs(values).sum() * 1e3) % len(self._actions)], None


def assert_trades_alike(env, model, tape, paper_stack):
    in_env = play_env(env, model)
    played = tw.Tape.from_events(tape.events[: env._episode.cursor], tape.symbols, tape.funding)
    policy, decisions = policy_from_env(model, env), in_env.count
    on_paper = trade_on_paper(played, env._settings.instruments(), policy, paper_stack, decisions)
    assert on_paper.side(on_paper.fills()) == in_env.side(in_env.fills())
    return len(list(in_env.fills()))


@pytest.mark.filterwarnings("ignore:the tape has no")
def test_paper_sees_and_fills_what_the_env_does_on_generated_markets():
    features, fills = OF_TRADES | OF_THE_TRADER | {"basis": 'mean(mark - mid, "1s")'}, 0
    for seed in range(25):
        case = generate(seed, liquidates=False)
        env = case.env(features=features | {"trend": "mid / ema(mid, 4)"}, reward="pnl - std(position, 3)")
        fills += assert_trades_alike(env, Script(case.actions), case.tape, case.stack())
    assert fills > 200


class Counting(ObservationBuilder):
    def reset(self):
        super().reset()
        self.trades = 0

    def on_trade(self, *trade):
        super().on_trade(*trade)
        self.trades += 1

    def build(self):
        return np.append(super().build(), self.trades % 5)


def test_a_builder_inherits_formulas():
    env = env_on(TAPE, "prices", observation_builder=Counting(features=EVERY_KIND, max_position=0.04))
    assert [row[:-1] for row in play(env, action=[1, 0, 0])] == play(env_on(TAPE), action=[1, 0, 0])
    assert assert_trades_alike(env, Script([[1, 0, 0], [-1, 2, 0], [0, -1, 2]]), TAPE, stack()) > 20
    with pytest.raises(tw.InputError, match="Counting does not have these features"):
        env_on(TAPE, observation_builder=Counting())


def test_a_builder_fed_by_hand_computes_them():
    builder = ObservationBuilder(features={"mean": "mean(price, 2)", "held": "position"}, max_position=4)
    for price in (10, 20, 40):
        builder.on_trade(price, 1)
    builder.set_position(1, 10)
    assert builder.build().tolist() == [30, 0.25]


def test_a_policy_that_is_set_by_hand_warns_that_it_lacks_the_venues_funding():
    builder = ObservationBuilder(features={"x": "time_to_funding"})
    with pytest.warns(RuntimeWarning, match="use policy_from_env"):
        make_rl_policy(Script([]), 1, observation_builder=builder, action_decoder=ActionDecoder())
