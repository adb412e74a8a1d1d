"""Puts a bundle's policy in the place of the running strategy, between two events."""

import tempfile
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import structlog

from tapewise.replay.arrays import join
from tapewise.service.control.warm_up import WarmUp
from tapewise.service.engine.bus import Batch
from tapewise.service.engine.engine import Engine
from tapewise.service.engine.loading import load_bundle
from tapewise.strategies.bundles.builders import BuilderFactory, builder_needed
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.collapse import has_collapsed
from tapewise.strategies.handover import inherit_all, inherit_market
from tapewise.strategies.observer import observer_of
from tapewise.venue.errors import InputError
from tapewise.venue.events import Events
from tapewise.venue.files import write_whole

_RECENT_EVENTS = 20_000
_ONE_POSITION = (
    "the policy that was swapped in asks for only one position, nearly whatever the market does: "
    "check it with tapewise evaluate"
)
_log = structlog.get_logger()


class Swapper:
    def __init__(
        self,
        engine: Engine,
        warm_up: WarmUp,
        fit: Callable[[Bundle, bool], Bundle],
        folder: Path | None,
        builder: BuilderFactory | None,
    ) -> None:
        """`fit` checks a bundle against the run. With True, a mismatch only warns.

        `builder` is the one that the run was started with. No command can make it import another.
        """
        self._builder = builder
        self.digest: str | None = None  # of the bundle that was swapped in
        self.warnings: list[str] = []  # about that bundle
        self._engine, self._warm_up, self._fit, self._folder = engine, warm_up, fit, folder
        self._recent: deque[Events] = deque()  # to fill a new policy's windows
        self._recent_rows, self._collapsed = 0, set[str]()
        engine.bus.dispatched.subscribe(self._remember)

    def check(self, content: bytes, digest: str, allow_mismatch: bool, builder_digest: str | None) -> Bundle:
        """It is slow, and may run on another thread. A copy goes to the state folder, for a restart.

        `builder_digest` is that of the builder which the operator expects to be used.
        """
        if builder_digest and builder_digest != (self._builder and self._builder.digest):
            raise InputError(f"that builder's class or source is not the daemon's. {self._builder_rule()}")
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, digest)).write_bytes(content)
            try:
                bundle = self._load(path, bool(builder_digest))
            except InputError as error:
                raise InputError(str(error).replace(str(path), "the file")) from None
        bundle = self._fit(bundle, allow_mismatch)
        self._note_collapse(bundle, digest)
        if self._folder:
            write_whole(self._path_of(digest), content)
        return bundle

    def swap(self, bundle: Bundle, digest: str) -> None:
        engine, policy, [old] = self._engine, bundle.policy(), self._engine.hosts
        if sorted(policy.symbols) != sorted(old.strategy.symbols):
            registry = engine.broker.registry
            own, running = (
                ", ".join(str(registry[i].name) for i in s.symbols) for s in (policy, old.strategy)
            )
            raise InputError(f"the bundle trades {own}, but this run trades {running}")
        self._warm_up.prepare(policy)
        new, self.digest = engine.replace_strategy(old, policy), digest
        self.warnings = [_ONE_POSITION] * (digest in self._collapsed)
        for warning in self.warnings:
            _log.warning(warning)
        due, before, after = {}, observer_of(old.strategy), observer_of(policy)
        if not inherit_all(old, new):
            due = inherit_market(old, new, join(list(self._recent)))
            engine.hand_over_account(new)
        elif before and after and not old.has_failed:
            after.take_over(before)
        for symbol_id, count in after.trades_lacking().items() if after else ():
            due[symbol_id] = max(count, due.get(symbol_id, 0))
        if due:
            self._warm_up.extend(due)
        self._warm_up.give_past(new)

    def snapshot(self) -> dict[str, Any]:
        return {"swapped": self.digest}

    def restore(self, state: Mapping[str, Any]) -> None:
        if digest := state["swapped"]:
            path = self._path_of(digest)
            self._note_collapse(bundle := self._fit(self._load(path), True), digest)
            self.swap(bundle, digest)
            _log.info("the bundle that was swapped in still trades", file=str(path))

    def _note_collapse(self, bundle: Bundle, digest: str) -> None:
        self._collapsed = {digest} if has_collapsed(bundle) else set()

    def _load(self, path: Path, is_builder_asked_for: bool = False) -> Bundle:
        if not (needed := builder_needed(path)):
            return load_bundle(path, self._builder if is_builder_asked_for else None)
        if self._builder is None:
            raise InputError(
                f"{path} was trained with the observation builder {needed}. {self._builder_rule()}"
            )
        try:
            return load_bundle(path, self._builder)
        except InputError as error:
            raise InputError(f"{error}. {self._builder_rule()}") from None

    def _builder_rule(self) -> str:
        own = self._builder.name if self._builder else "none"
        return (
            f"A swap uses the builder that the daemon was started with, which is {own}: "
            "for another, start it again with --policy and --builder"
        )

    def _path_of(self, digest: str) -> Path:
        assert self._folder
        return self._folder / f"swapped-{digest[:12]}.bundle"

    def _remember(self, batch: Batch) -> None:
        self._recent.append(batch.events)
        self._recent_rows += len(batch.events)
        while self._recent_rows - len(self._recent[0]) >= _RECENT_EVENTS:
            self._recent_rows -= len(self._recent.popleft())
