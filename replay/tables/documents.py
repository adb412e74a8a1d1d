"""Unpacking: a path becomes the plain documents inside it. Packing is known by content, not by name."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from tapewise.venue.errors import InputError

_HEAD_BYTES = 1 << 20
_MAX_NESTING = 3
_MOST_GROWTH, _FREE_BYTES = 200, 128 << 20  # market data packs to a thirtieth at best
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError, UnicodeError)
_NOT_DATA = re.compile(r"(^|/)(\.|__MACOSX|readme|licen[cs]e)|\.(checksum|part|md)$", re.IGNORECASE)


@dataclass(frozen=True)
class Document:
    name: str  # for messages: the path, and the member if it is in a zip
    stream: io.BufferedReader
    head: bytes  # its first megabyte, which `stream` has yet to give
    path: Path | None  # None if it is packed

    def text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self.stream, encoding="utf-8-sig", errors="replace")

    @property
    def head_text(self) -> str:
        return self.head.decode("utf-8-sig", errors="replace")

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """For formats that are read from the end."""
        if self.path:
            yield self.path
            return
        with tempfile.NamedTemporaryFile() as copy:
            shutil.copyfileobj(self.stream, copy)
            copy.flush()
            yield Path(copy.name)


def files_in(path: Path) -> list[Path]:
    """The path itself, or the data files in and below a folder."""
    if not path.is_dir():
        return [path]
    below = (each for each in sorted(path.rglob("*")) if each.is_file())
    files = [each for each in below if not _NOT_DATA.search(each.relative_to(path).as_posix())]
    if not files:
        raise InputError(f"{path} is an empty folder: it holds neither a tape nor data files")
    return files


def documents(path: Path, on_read: Callable[[int], None] = lambda offset: None) -> Iterator[Document]:
    """Read each before asking for the next. `on_read` hears how far into the file the reading is."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    unpacked = 0

    def tick(count: int) -> None:
        nonlocal unpacked
        if (unpacked := unpacked + count) > max(_FREE_BYTES, _MOST_GROWTH * file.tell()):
            raise InputError(
                f"{path} unpacks to over {_MOST_GROWTH} times its size, which is the limit past "
                f"{_FREE_BYTES >> 20} MB. If it really holds market data, unpack it first"
            )
        on_read(file.tell())

    with file:
        yield from _unpack(str(path), file, path, tick, 0)


def _unpack(
    name: str, file: IO[bytes], path: Path | None, tick: Callable[[int], None], depth: int
) -> Iterator[Document]:
    if depth > _MAX_NESTING:
        raise InputError(f"{name} is packed more than {_MAX_NESTING} times over: unpack it first")
    stream: io.BufferedReader = io.BufferedReader(_Guarded(name, file, tick), _HEAD_BYTES)
    document = Document(name, stream, stream.peek(), path)
    if not document.head:
        raise InputError(f"{name} is empty")
    for magic, decompress in _DECOMPRESSORS.items():
        if re.match(magic, document.head):
            yield from _unpack(name, decompress(stream), None, tick, depth + 1)
            return
    if not document.head.startswith(b"PK\x03\x04"):
        yield document
    elif path:
        yield from _members(name, file, tick, depth)
    else:
        with document.on_disk() as copy, copy.open("rb") as seekable:
            yield from _members(name, seekable, tick, depth)


def _members(name: str, file: IO[bytes], tick: Callable[[int], None], depth: int) -> Iterator[Document]:
    with _naming_damage(name):
        archive = zipfile.ZipFile(file)
    names = sorted(archive.namelist())
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise InputError(f"{name} is a spreadsheet: save its sheet as CSV, with times that keep every digit")
    members = [n for n in names if not n.endswith("/") and not _NOT_DATA.search(str(PurePosixPath(n)))]
    if not members:
        raise InputError(f"{name} holds no data files")
    for member in members:
        with _naming_damage(name):
            packed = archive.open(member)
        with packed:
            yield from _unpack(f"{name}/{member}", packed, None, tick, depth + 1)


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InputError(f"{name} is cut short or damaged, and cannot be unpacked: {error}") from None


class _Guarded(io.RawIOBase):
    """Turns each decompressor's own errors into one that names the file."""

    def __init__(self, name: str, file: IO[bytes], tick: Callable[[int], None]) -> None:
        self.name, self._file, self._tick = name, file, tick

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _naming_damage(self.name):
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._tick(len(data))
        return len(data)
