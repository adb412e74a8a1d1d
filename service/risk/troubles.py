"""What is wrong just now. Unlike a halt, each ends by itself once its cause has gone."""

import structlog

from tapewise.service.system.topics import Topic

_log = structlog.get_logger()


class Troubles(dict[str, str]):
    """By subject: the cause, and then its remedy. While there is one, no order may add risk, or rest to."""

    def __init__(self) -> None:
        self.begun: Topic[()] = Topic()

    def set(self, subject: str, why: str | None) -> None:
        """None ends it."""
        if why is None:
            if ended := self.pop(subject, None):
                _log.info("a trouble is over", was=cause_of(ended))
        elif self.get(subject) != why:
            self[subject] = why
            _log.error("trouble", why=why)
            self.begun.publish()


def cause_of(trouble: str) -> str:
    return trouble.partition(". ")[0]
