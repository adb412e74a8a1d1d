"""One strategy's challengers, each compared with a paper copy of that strategy."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from typing import Any

from tapewise.service.challenges.evidence import NEEDED, Evidence
from tapewise.service.challenges.paper_copy import PaperCopy

_MAX_UNPAIRED = 10_000


class Challenger:
    def __init__(self, name: str, copy: PaperCopy, ends_ns: int | None = None) -> None:
        """It retires at `ends_ns`, in event time."""
        self.name, self.copy, self.ends_ns = name, copy, ends_ns
        self.is_former_champion = False
        self.evidence = Evidence()
        self._champion: PaperCopy | None = None
        self._last_lead: float | None = None
        # By period: the equity of the one that is ahead, until the other has come as far.
        self._own, self._theirs = (
            deque[tuple[int, float]](maxlen=_MAX_UNPAIRED),
            deque[tuple[int, float]](maxlen=_MAX_UNPAIRED),
        )

    def compare_with(self, champion: PaperCopy | None) -> None:
        """From now on, and afresh."""
        if self._champion:
            self._champion.sampled.unsubscribe(self._add_theirs)
            self.copy.sampled.unsubscribe(self._add_own)
        self._champion, self.evidence, self._last_lead = champion, Evidence(), None
        self._own.clear()
        self._theirs.clear()
        if champion:
            champion.sampled.subscribe(self._add_theirs)
            self.copy.sampled.subscribe(self._add_own)

    @property
    def has_earned_promotion(self) -> bool:
        return self.evidence.is_enough and not self.copy.failure

    def comparison(self) -> dict[str, Any]:
        evidence = self.evidence
        return {
            "minutes": evidence.periods,
            "lead": evidence.total * self.copy.broker.opening_equity,
            "evidence": evidence.strength,
            "evidence_needed": NEEDED,
            "is_better": self.has_earned_promotion,
        }

    def snapshot(self) -> dict[str, Any]:
        own = {"ends_ns": self.ends_ns, "is_former_champion": self.is_former_champion}
        return own | {"evidence": asdict(self.evidence), "last_lead": self._last_lead}

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Once it has its champion."""
        self.ends_ns, self.is_former_champion = saved["ends_ns"], saved["is_former_champion"]
        self.evidence, self._last_lead = Evidence(**saved["evidence"]), saved["last_lead"]

    def _add_own(self, period: int, equity: float) -> None:
        self._own.append((period, equity))
        self._pair()

    def _add_theirs(self, period: int, equity: float) -> None:
        if self._champion and not self._champion.is_stopped:  # else anything would beat it
            self._theirs.append((period, equity))
            self._pair()

    def _pair(self) -> None:
        own, theirs = self._own, self._theirs
        while own and theirs:
            if own[0][0] != theirs[0][0]:  # one was not warm yet, or saw no event in that period
                (own if own[0][0] < theirs[0][0] else theirs).popleft()
                continue
            lead = own.popleft()[1] - theirs.popleft()[1]
            if self._last_lead is not None:
                self.evidence.add((lead - self._last_lead) / self.copy.broker.opening_equity)
            self._last_lead = lead


class Contest:
    """The champion has a copy only while it has challengers. Real fills never enter a comparison."""

    def __init__(self) -> None:
        self.champion: PaperCopy | None = None
        self.challengers: dict[str, Challenger] = {}

    def copies(self) -> Iterator[PaperCopy]:
        if self.champion:
            yield self.champion
        yield from (challenger.copy for challenger in self.challengers.values())

    def add(self, challenger: Challenger, new_champion: Callable[[], PaperCopy]) -> None:
        """It takes the place of one with its name."""
        if self.champion and self.champion.is_stopped:
            self.replace_champion(new_champion()).close()
        self.champion = self.champion or new_champion()
        if old := self.challengers.get(challenger.name):
            old.compare_with(None)
            old.copy.close()
        self.challengers[challenger.name] = challenger
        challenger.compare_with(self.champion)

    def remove(self, name: str) -> None:
        (challenger := self.challengers.pop(name)).compare_with(None)
        challenger.copy.close()
        if self.champion and not self.challengers:
            self.champion.close()
            self.champion = None

    def replace_champion(self, copy: PaperCopy) -> PaperCopy:
        """Return the old one's copy. What was found against that says nothing of the new one."""
        assert self.champion
        old, self.champion = self.champion, copy
        for challenger in self.challengers.values():
            challenger.compare_with(copy)
        return old

    def promote(self, name: str, champions_name: str) -> None:
        """The two change places, and any earlier champion leaves."""
        (winner := self.challengers.pop(name)).compare_with(None)
        former = Challenger(champions_name, self.replace_champion(winner.copy))
        earlier = [each.name for each in self.challengers.values() if each.is_former_champion]
        former.is_former_champion, self.challengers[champions_name] = True, former
        former.compare_with(self.champion)
        for each in earlier:
            self.remove(each)
