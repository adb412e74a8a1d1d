"""What an import understood, for the user to check. A thousand like files give each note once."""

from dataclasses import dataclass, field
from decimal import Decimal


@dataclass
class _Note:
    is_caution: bool
    count: Decimal = Decimal(0)
    files: dict[str, None] = field(default_factory=dict)


class Notes:
    def __init__(self) -> None:
        self.file: str | None = None  # what is being read; None for the tape as a whole
        self._notes: dict[str, _Note] = {}

    def say(self, text: str, *, caution: bool = False) -> None:
        """A caution is a guess or a loss, which deserves a warning where nobody reads the notes."""
        note = self._notes.setdefault(text, _Note(caution))
        if self.file:
            note.files[self.file] = None

    def count(self, text: str, count: float, *, caution: bool = False) -> None:
        """Adds to the total that stands for `{}` in the text. `{s}` ends a plural."""
        if count:
            self.say(text, caution=caution)
            self._notes[text].count += Decimal(str(count))

    def lines(self, *, only_cautions: bool = False) -> tuple[str, ...]:
        several = len({file for note in self._notes.values() for file in note.files}) > 1
        lines = []
        for text, note in self._notes.items():
            files = list(note.files) if several or only_cautions else []
            about = f"{files[0]} and {len(files) - 1:,} more" if len(files) > 2 else " and ".join(files)
            line = _counted(text, note.count) if note.count else text
            if note.is_caution or not only_cautions:
                lines.append(f"{about}: {line}" if about else line)
        return tuple(lines)


def _counted(text: str, count: Decimal) -> str:
    return text.replace("{}", f"{count.normalize():,f}").replace("{s}", "" if count == 1 else "s")
