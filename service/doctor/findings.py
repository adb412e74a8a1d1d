"""What a check finds."""

from collections.abc import AsyncIterator, Sequence
from enum import StrEnum
from typing import NamedTuple, TypeAlias


class CheckStatus(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


class Finding(NamedTuple):
    status: CheckStatus
    detail: str
    remedy: str = ""


Findings: TypeAlias = AsyncIterator[Finding]
_MAX_NAMED = 5


def ok(detail: str) -> Finding:
    return Finding(CheckStatus.OK, detail)


def warning(detail: str, remedy: str) -> Finding:
    return Finding(CheckStatus.WARNING, detail, remedy)


def failed(detail: str, remedy: str) -> Finding:
    return Finding(CheckStatus.FAILED, detail, remedy)


def from_message(status: CheckStatus, message: str, usual_remedy: str) -> Finding:
    """A run's own messages give the cause, and most give the remedy in their next sentence."""
    cause, _, remedy = message.partition(". ")
    return Finding(status, cause, remedy or usual_remedy)


def combined(findings: Sequence[Finding]) -> Finding:
    """All that is wrong, the worst first; or else all that is well."""
    wrong = [
        each
        for status in (CheckStatus.FAILED, CheckStatus.WARNING)
        for each in findings
        if each.status == status
    ]
    told = wrong or findings
    details, remedies = (dict.fromkeys(texts) for texts in zip(*(each[1:] for each in told), strict=True))
    return Finding(told[0].status, "; ".join(details), ". ".join(filter(None, remedies)))


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + f" and {more} more" * (more > 0)
