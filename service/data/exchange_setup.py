"""What a run's settings come to on an exchange: its clients, feed, simulated venue and strategy."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from tapewise.service.adapters.base.client import Client
from tapewise.service.adapters.base.limiter import RateLimiter
from tapewise.service.adapters.clients import new_client
from tapewise.service.adapters.registry import ADAPTERS, adapter_for, means_spot
from tapewise.service.config import RunConfig, VenueConfig
from tapewise.service.data.feed import Feed
from tapewise.service.data.feed_source import fit_to_feed
from tapewise.strategies.bundles.bundle import Bundle, manifest_of
from tapewise.strategies.bundles.fitting import instruments_of_bundle
from tapewise.strategies.tasks.parent_order import check_order_for
from tapewise.venue.errors import InputError
from tapewise.venue.instruments import Instrument, plain_name
from tapewise.venue.profile import VenueProfile
from tapewise.venue.stack import VenueStack


class ExchangeSetup:
    def __init__(self, config: RunConfig, bundles: Mapping[str, Bundle]) -> None:
        """`bundles` are by their strategies' names. The first that trades decides what is left unsaid."""
        assert config.exchange
        self.config, self.exchange, self.bundles = config, config.exchange, bundles
        self._trading = config.of_trading(bundles)
        self.bundle = bundle = next(iter(self._trading), None)
        for each in bundles.values():  # before anything is dialled
            check_order_for(manifest_of(each).settings.task, config.order)
        names = self.exchange.symbols or self._strategies_symbols()
        if not (names and all(names)):
            raise InputError("no symbol to trade: pass --symbol BTC/USDT:USDT, or set exchange.symbols")
        is_stated = bundle or "preset" in config.venue.model_fields_set
        stated = is_stated and config.venue.new_stack(bundle.stack() if bundle else None).profile
        self._is_spot = means_spot(self.exchange.name, names, bool(stated and stated.market == "spot"))
        self.capabilities = adapter_for(self.exchange.name, self._is_spot).capabilities
        if self._is_spot and (margin := self.exchange.stated()):
            raise InputError(f"exchange.{next(iter(margin))} is for perpetuals, and this run trades spot")
        self.symbols = dict(enumerate(map(str, names), 1))
        # These go to the feed alone: a broker would take a position in one for its own.
        sets = filter(None, (manifest_of(each).settings.formulas() for each in bundles.values()))
        listed = set(map(plain_name, names))
        watched = dict.fromkeys(name for formulas in sets for name in formulas.watched if name not in listed)
        self._watched = dict(enumerate(watched, len(names) + 1))

    @property
    def named_instruments(self) -> list[Instrument]:
        """With no rules yet: those are the venue's to tell."""
        return [Instrument(symbol_id, name=name) for symbol_id, name in self.symbols.items()]

    def new_client(self, **keys: str) -> Client:
        exchange = self.exchange
        return new_client(
            exchange.name,
            url=exchange.url,
            demo=exchange.demo,
            hostname=exchange.hostname,
            config=keys,
            is_spot=self._is_spot,
        )

    def new_feed(self, client: Client, limiter: RateLimiter | None = None) -> Feed:
        trained, book = manifest_of(self.bundle) if self.bundle else None, self.exchange.book
        return Feed(
            client,
            self.symbols | self._watched,
            book=any(manifest_of(each).tape.has_book for each in self._trading) if book is None else book,
            # Where there is a choice, a bundle gets the kind that it was trained on.
            prints=trained.tape.prints if trained and len(self.capabilities.prints) > 1 else None,
            limiter=limiter,
        )

    def tradable(self, feed: Feed) -> list[Instrument]:
        return [instrument for instrument in feed.instruments if instrument.symbol_id in self.symbols]

    def new_stack(self) -> VenueStack:
        venue, preset = self.config.venue, self.capabilities.preset
        if preset and not self.bundle and "preset" not in venue.model_fields_set:
            venue = venue.model_copy(update={"preset": preset})
        for key, value in self.exchange.stated().items():
            if (venue.model_extra or {}).get(key, value) != value:
                raise InputError(f"exchange.{key} and venue.{key} differ: state only the first")
        venue = VenueConfig(**venue.model_dump(exclude_unset=True) | self.exchange.stated())
        return venue.new_stack(self.bundle.stack() if self.bundle else None)

    def own_rules(self, feed: Feed, fitted: Iterable[Bundle]) -> list[Instrument]:
        """Those by which a simulated venue trades: a bundle's own, or else the exchange's."""
        symbols, rules = feed.tape_symbols(), (i for each in fitted for i in instruments_of_bundle(each))
        own = {i.symbol_id: replace(i, name=symbols[i.symbol_id].name) for i in rules}
        return [own.get(listed.symbol_id, listed) for listed in self.tradable(feed)]

    def fit(self, feed: Feed, venue: VenueProfile | None, bundle: Bundle, only: Collection[int]) -> Bundle:
        """To a feed that is loaded, and to a simulated `venue`."""
        bundle = fit_to_feed(feed, venue, bundle, self.config.allow_mismatch, only)
        trained_on, preset = manifest_of(bundle).venue.name, self.capabilities.preset
        if trained_on != preset and any(trained_on == a.capabilities.preset for a in ADAPTERS.values()):
            warnings.warn(
                f"the bundle was trained with the fees and limits of {trained_on}, "
                f"and those of {self.exchange.name} may differ",
                RuntimeWarning,
                stacklevel=2,
            )
        return bundle

    def _strategies_symbols(self) -> list[str]:
        found: dict[str, str] = {}
        for own in (own for own in self.config.listed_strategies if not own.challenges):
            trained = instruments_of_bundle(self.bundles[own.name]) if own.name in self.bundles else ()
            for name in own.symbols or [i.name or "" for i in trained]:
                found.setdefault(plain_name(name), name)
        return list(found.values())
