"""From a run's settings to its strategies, each checked against the market and against the others."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from tapewise.service.config import RunConfig, StrategyConfig
from tapewise.service.control.loaded import LoadedStrategy
from tapewise.service.engine.loading import check_own_bundle, load_builder
from tapewise.service.engine.makers import StrategyMaker
from tapewise.service.persistence.identity import digest
from tapewise.strategies.bundles.builders import read_with_builder
from tapewise.strategies.bundles.bundle import Bundle, manifest_of
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument, plain_name


def read_bundles(config: RunConfig, is_live: bool) -> dict[str, Bundle]:
    """By their strategies' names."""
    bundles = {}
    for own in config.listed_strategies:
        if own.policy:
            with _naming(config, own):
                bundles[own.name] = bundle = read_with_builder(own.policy, load_builder(own.builder))
                if is_live:
                    manifest_of(bundle).check_live()
    return bundles


def load_strategies(
    config: RunConfig,
    bundles: Mapping[str, Bundle],
    market: Callable[[], Sequence[Instrument]],
    fit: Callable[[Bundle, Collection[int]], Bundle],
) -> list[LoadedStrategy]:
    """`market` lists what can be traded. `fit` checks a bundle for those ids or, with none, for any."""
    loaded: dict[str, LoadedStrategy] = {}
    traders: dict[int, str] = {}  # by symbol id
    for own in config.listed_strategies:
        with _naming(config, own):
            champion = loaded[own.challenges] if own.challenges else None
            only = (
                _ids_of(own.symbols, market())
                if own.symbols
                else sorted(champion.strategy.symbols)
                if champion
                else ()
            )
            loaded[own.name] = each = _load(config, own, bundles.get(own.name), only, market, fit)
            traded = sorted(each.strategy.symbols)
            wanted = sorted(champion.strategy.symbols if champion else only or traded)
            if traded != wanted:
                whose = f"{own.challenges} trades" if champion else "its symbols are"
                raise InputError(
                    f"it trades {_names(traded, market())}, but {whose} {_names(wanted, market())}"
                )
        for symbol_id in () if champion else traded:
            if (rival := traders.setdefault(symbol_id, own.name)) != own.name:
                raise InputError(
                    f"{rival} and {own.name} both trade {_names([symbol_id], market())}, and an account has "
                    "one position a symbol. Under [[strategies]], give each its own symbols, or give "
                    f'{own.name} challenges = "{rival}" to trade it on paper'
                )
    return list(loaded.values())


def _load(
    config: RunConfig,
    own: StrategyConfig,
    bundle: Bundle | None,
    only: Sequence[int],
    market: Callable[[], Sequence[Instrument]],
    fit: Callable[[Bundle, Collection[int]], Bundle],
) -> LoadedStrategy:
    if bundle and own.policy:
        bundle, content = fit(bundle, only), own.policy.expanduser().read_bytes()
        new = partial(bundle.policy, order=config.order)
        maker = StrategyMaker(new, own.policy.name, digest(content), own.name, content)
        return LoadedStrategy(own, maker, maker.new(), only, bundle)
    symbol_ids = only or [instrument.symbol_id for instrument in market()]
    terms = json.dumps([own.strategy, own.params], sort_keys=True, default=str).encode()
    label = str(own.strategy or config.algorithm)
    maker = StrategyMaker(partial(config.new_strategy, own, symbol_ids), label, digest(terms), own.name)
    check_own_bundle(strategy := maker.new(), lambda model: fit(model, only), config.allow_mismatch)
    return LoadedStrategy(own, maker, strategy, only)


def _ids_of(names: Sequence[str], market: Sequence[Instrument]) -> list[int]:
    listed = {plain_name(i.name) or str(i.symbol_id): i.symbol_id for i in market}
    if unknown := [name for name in names if plain_name(name) not in listed]:
        raise InputError(f"{unknown[0]} is not among this run's symbols, which are {', '.join(listed)}")
    return sorted({listed[plain_name(name)] for name in names})


def _names(symbol_ids: Sequence[int], market: Sequence[Instrument]) -> str:
    names = {i.symbol_id: i.name for i in market}
    return ", ".join(names.get(i) or str(i) for i in symbol_ids)


@contextmanager
def _naming(config: RunConfig, own: StrategyConfig) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if not config.strategies:
            raise
        raise InputError(f"strategy {own.name}: {error}") from None
