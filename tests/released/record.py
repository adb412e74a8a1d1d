"""The record of the release: where it lies, and how a test gets a copy to work on."""

import json
import lzma
import re
import subprocess
from pathlib import Path

import tapewise as tw

COMMIT = "91b1c37"
HERE = Path(__file__).parent
FILES = HERE / "files"
_LAYERS = "api", "workflows", "service", "training", "strategies", "replay", "venue"
_FLAT = re.compile(r'[\[{]\n(?:[^\[\]{}"]|"(?:[^"\\]|\\.)*")*[\]}]')


def copy_files(folder):
    """All of them, unpacked. Even a reader may write beside a journal, so nothing opens them in place."""
    for path in filter(Path.is_file, FILES.rglob("*")):
        copy = folder / str(path.relative_to(FILES)).removesuffix(".xz")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes())
    return folder


def read(name):
    return json.loads((HERE / f"{name}.json").read_text())


def write(name, values):
    """A short list or table takes one line."""

    def joined(found):
        line = json.dumps(json.loads(found[0]))
        return line if len(line) <= 140 else found[0]

    (HERE / f"{name}.json").write_text(_FLAT.sub(joined, json.dumps(values, indent=1)) + "\n")


def known_part(now, released):
    """`now` without the keys that were added after the release, at any depth."""
    if isinstance(now, dict) and isinstance(released, dict) and released:
        return {key: known_part(now[key], released[key]) for key in released if key in now}
    if isinstance(now, list) and isinstance(released, list) and len(now) == len(released):
        return list(map(known_part, now, released))
    return now


def require_released_code():
    source = Path(tw.__file__).resolve().parents[1]
    if subprocess.run(["git", "diff", "--quiet", COMMIT, "--", *_LAYERS], cwd=source).returncode:
        raise SystemExit(f"the record must come from the code of commit {COMMIT}, and this is other code")
