"""Reads the manual's pages."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def prose(text):
    return re.sub(r"^```.*?^```", "", text, flags=re.DOTALL | re.MULTILINE)


def headings(text):
    """Each heading, with the text up to the next."""
    parts = re.split(r"^#+ (.*)", prose(text), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def anchor(heading):
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


def spans(text):
    return re.findall(r"`([^`]+)`", text)


def rows(text):
    return [line[1:-1].split("|") for line in text.splitlines() if line.startswith("| ")]


def entries(text):
    """What the tables explain: the code in their first columns."""
    return [span for row in rows(text) for span in spans(row[0])]
