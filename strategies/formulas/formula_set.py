"""Features and a reward, checked and laid out."""

import math
from collections.abc import Mapping
from functools import cached_property, lru_cache

from tapewise.strategies.engine.formulas import Own
from tapewise.strategies.engine.program import Op, Program, is_warm
from tapewise.strategies.formulas.graph import TRADED, Feed, Graph, Reading, Stream, all_under
from tapewise.strategies.formulas.layout import MarketLayout, OwnLayout, counted_under
from tapewise.strategies.formulas.parsing import parse
from tapewise.strategies.formulas.warm_up import history_ns
from tapewise.venue.errors import InputError

MAX_FEATURES, MAX_NAME, MAX_WATCHED, MAX_BAR_SERIES = 256, 64, 16, 32
MAX_WINDOW_BYTES = 512 * 2**20
_MB = 2**20


class FormulaSet:
    def __init__(self, features: Mapping[str, str], reward: str | None) -> None:
        _check_names(list(features))
        graph = Graph()
        nothing = graph.constant(0)
        self.features = {name: parse(graph, f"feature '{name}'", text) for name, text in features.items()}
        self.reward = None if reward is None else parse(graph, "the reward", reward, is_reward=True)
        self.own = OwnLayout(list(self.features.values()), self.reward, nothing)
        self.market = MarketLayout(self.own.inputs, self.own.awaited)
        self.watched = self.market.symbols[1:]
        self.reads_funding = any(stream.feed == Feed.FUNDING for stream in self.market.streams)
        if len(self.watched) > MAX_WATCHED:
            raise InputError(
                f"the formulas watch {len(self.watched)} symbols, and the limit is {MAX_WATCHED}"
            )
        if len(self.market.bars) > MAX_BAR_SERIES:
            raise InputError(
                f"the formulas use {len(self.market.bars)} series of bars, and the limit is {MAX_BAR_SERIES}"
            )
        self.check_memory(symbols=1)

    def check_memory(self, symbols: int) -> None:
        if (size := symbols * (self.market.window_bytes + self.own.window_bytes)) > MAX_WINDOW_BYTES:
            raise InputError(
                f"the formulas' windows need {size // _MB:,} MB, and the limit is {MAX_WINDOW_BYTES // _MB}. "
                'Use ema(), or a window over bars, such as mean(close("1m"), 60)'
            )

    @cached_property
    def history_ns(self) -> dict[Stream, int]:
        """The streams that the features need, and how far back."""
        return history_ns(list(self.features.values()))

    def users_of(self, feed: Feed, symbol: str = TRADED) -> list[str]:
        """The names of the formulas that read that stream."""
        named = self.features | ({"reward": self.reward} if self.reward else {})
        stream = Stream(feed, symbol)
        return [name for name, root in named.items() if any(stream in n.streams for n in all_under(root))]

    def quote_users(self, symbol: str) -> list[str]:
        """Those that a book of that symbol would change."""
        return list(dict.fromkeys(self.users_of(Feed.QUOTES, symbol) + self.users_of(Feed.BOOK, symbol)))

    def parent_words(self) -> list[str]:
        """Those that it uses of the words that only a parent order gives a value."""
        nodes = all_under(*self.features.values(), *filter(None, [self.reward]))
        places = (node.detail.place for node in nodes if isinstance(node.detail, Reading))
        return [place.name.lower() for place in places if isinstance(place, Own) and place >= Own.REMAINING]

    def not_of_market(self) -> list[str]:
        """The features that the trader's own doing, or the clock, has a part in."""
        return [
            name
            for name, root in self.features.items()
            if any(
                node.op == Op.SHARE_OF_PERIOD or (node.is_own and node.op == Op.INPUT)
                for node in all_under(root)
            )
        ]

    @property
    def columns(self) -> list[str]:
        """The extra ones of candles that it reads."""
        return list(dict.fromkeys(str(reading.place) for reading in self.market.columns))

    @property
    def compares_symbols(self) -> bool:
        return any(node.op in (Op.RANK, Op.DEMEAN) for node in self.market.outputs)

    def cold_features(self, market: Program) -> list[str]:
        """Those that this program has not yet seen enough for."""

        def is_cold(name: str) -> bool:
            under = set(all_under(self.features[name]))
            inputs = (node for node in self.own.inputs if node in under)
            return any(math.isnan(market.values[self.market.places[node]]) for node in inputs) or not all(
                is_warm(market, self.market.counted[each]) for each in counted_under(self.features[name])
            )

        return [] if market.is_warm else list(filter(is_cold, self.features))


def formula_set(features: Mapping[str, str], reward: str | None = None) -> FormulaSet:
    return _cached(tuple(features.items()), reward)


@lru_cache(maxsize=32)
def _cached(features: tuple[tuple[str, str], ...], reward: str | None) -> FormulaSet:
    return FormulaSet(dict(features), reward)


def _check_names(names: list[str]) -> None:
    if len(names) > MAX_FEATURES:
        raise InputError(f"there are {len(names):,} features, and the limit is {MAX_FEATURES}")
    for name in names:
        if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME):
            raise InputError(
                f"a feature's name must be 1 to {MAX_NAME} printable characters, not {name[:MAX_NAME]!r}"
            )
        if name.lower() == "reward":
            raise InputError(
                "a feature cannot be named 'reward'. In a file, the reward goes above [features]"
            )
        if name == "ts_ns":
            raise InputError("a feature cannot be named 'ts_ns', which is the time's column")
