"""For MkDocs: the README becomes the first page, and files that a page links to outside docs/ come along."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parents[1]
_OUTSIDE = re.compile(r"\]\(\.\./([^)#]+)\)")


def on_files(files: Files, config: Any) -> Files:
    readme = (_ROOT / "README.md").read_text(encoding="utf-8")
    readme = re.sub(r"\]\((?!https?:|#)", "](../", readme).replace("](../docs/", "](")
    files.append(File.generated(config, "index.md", content=readme))
    for name in {
        name for page in files.documentation_pages() for name in _OUTSIDE.findall(page.content_string)
    }:
        files.append(File.generated(config, f"source/{name}.txt", content=(_ROOT / name).read_bytes()))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    return _OUTSIDE.sub(r"](source/\1.txt)", markdown)
