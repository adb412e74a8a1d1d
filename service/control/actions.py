"""The operator's commands, as the daemon carries them out."""

import asyncio
import tempfile
import warnings
from collections import Counter
from pathlib import Path

from tapewise.service.persistence.identity import digest
from tapewise.service.persistence.recovery import swapped_bundle_path
from tapewise.service.supervisor import Supervisor
from tapewise.strategies.bundles.bundle import Bundle
from tapewise.venue.errors import InputError
from tapewise.venue.files import write_whole

ACTIONS = "pause", "resume", "flatten", "swap"


class Actions:
    def __init__(self, supervisor: Supervisor) -> None:
        self.counts: Counter[str] = Counter()
        self._supervisor, self._session = supervisor, supervisor.session
        self._swapping = asyncio.Lock()

    def pause(self) -> None:
        self._supervisor.kill_switch.pause()
        self._record("pause")

    def flatten(self) -> None:
        self._supervisor.kill_switch.pause(flatten=True)
        self._record("flatten")

    def resume(self, accept: int | None) -> None:
        """A restriction is lifted only by its number, so that none is lifted unseen."""
        supervisor, summary = self._supervisor, self._session.summary()
        if supervisor.strategy_failure:
            raise InputError(f"{supervisor.strategy_failure}. Swap in a bundle, or mend it and start again")
        if (number := summary["restriction"]) and accept != number:
            raise InputError(
                f"{summary['risk_reason']}. To lift this, check the account and pass --accept {number}"
            )
        if number:
            supervisor.history.comparisons.clear()  # or the twin's limit would halt it again at once
            self._session.broker.resume()
        supervisor.kill_switch.resume()
        self._record("resume", f", accepting restriction {number}" if number else "")

    async def swap(self, content: bytes, allow_mismatch: bool) -> None:
        """The old strategy trades on while the bundle is checked, and for good if it fails."""
        async with self._swapping:
            name = digest(content)
            bundle = await asyncio.to_thread(self._checked, content, name, allow_mismatch)
            if not self._session.runner._is_running:
                raise InputError("the run has ended")
            with warnings.catch_warnings(action="ignore"):  # the check has said it all
                self._supervisor.swap(bundle, name)
            self._record("swap", f" to the bundle with SHA-256 {name}")

    def _checked(self, content: bytes, name: str, allow_mismatch: bool) -> Bundle:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, name)).write_bytes(content)
            try:
                bundle = Bundle.load(path)
            except InputError as error:
                raise InputError(str(error).replace(str(path), "the file")) from None
        config = self._supervisor.config
        bundle = self._session.fit(bundle, allow_mismatch or config.allow_mismatch)
        if config.state:
            write_whole(swapped_bundle_path(config.state.expanduser(), name), content)
        return bundle

    def _record(self, action: str, detail: str = "") -> None:
        self.counts[action] += 1
        self._supervisor.record(f"operator: {action}{detail}")
