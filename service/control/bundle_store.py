"""Bundles that a command brings: each is checked, and a copy is kept in the state folder for a restart."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import structlog

from tapewise.service.engine.loading import load_bundle
from tapewise.service.engine.makers import StrategyMaker
from tapewise.service.persistence.identity import digest
from tapewise.strategies.bundles.builders import BuilderFactory, builder_needed
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.strategies.bundles.collapse import has_collapsed
from tapewise.venue.errors import InputError
from tapewise.venue.files import write_whole

_ONE_POSITION = (
    "the policy that was swapped in asks for only one position, nearly whatever the market does: "
    "check it with tapewise evaluate"
)
_log = structlog.get_logger()


class BundleStore:
    def __init__(
        self, fit: Callable[[Bundle, bool], Bundle], folder: Path | None, builder: BuilderFactory | None
    ) -> None:
        """`fit` checks a bundle against the run. With True, a mismatch only warns.

        `builder` is the one that the strategy was started with. No command can make it import another.
        """
        self._fit, self._folder, self._builder = fit, folder, builder

    def check(self, content: bytes, allow_mismatch: bool, builder_digest: str | None) -> StrategyMaker:
        """It is slow, and may run on another thread. `builder_digest` is that which the operator expects."""
        if builder_digest and builder_digest != (self._builder and self._builder.digest):
            raise InputError(f"that builder's class or source is not the daemon's. {self._builder_rule()}")
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, digest(content))).write_bytes(content)
            try:
                bundle = self._load(path, bool(builder_digest))
            except InputError as error:
                raise InputError(str(error).replace(str(path), "the file")) from None
        self.keep(maker := maker_of(self._fit(bundle, allow_mismatch), content))
        return maker

    def keep(self, maker: StrategyMaker) -> None:
        if self._folder and maker.content:
            write_whole(self._path_of(maker.digest), maker.content)

    def publish(self, key: str, maker: StrategyMaker) -> None:
        """The bundle that trades, where a job that trains on from it can find it. No restart reads this."""
        if self._folder:
            path = self._folder / f"trading-{key}.bundle"
            try:
                if maker.content:
                    write_whole(path, maker.content)
                else:
                    path.unlink(missing_ok=True)
            except (OSError, InputError) as error:
                _log.warning(f"{path} is out of date", why=str(error))

    def recall(self, saved: Mapping[str, Any]) -> StrategyMaker:
        path = self._path_of(saved["digest"])
        return maker_of(self._fit(self._load(path), True), path.read_bytes(), saved["label"])

    def has(self, saved: Mapping[str, Any]) -> bool:
        return self._path_of(saved["digest"]).exists()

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


def maker_of(bundle: Bundle, content: bytes, label: str | None = None) -> StrategyMaker:
    name, warnings = digest(content), (_ONE_POSITION,) * has_collapsed(bundle)
    return StrategyMaker(bundle.policy, label or f"bundle {name[:12]}", name, None, content, warnings)
