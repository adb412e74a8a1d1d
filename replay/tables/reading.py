"""From a document to a table, whatever its format."""

from collections.abc import Callable, Iterator
from itertools import chain

import polars as pl

from tapewise.replay.tables.delimited import read_delimited
from tapewise.replay.tables.documents import Document
from tapewise.replay.tables.json_rows import is_json, read_json
from tapewise.replay.tables.table import PLACE, Table
from tapewise.venue.errors import InputError

_CHUNK_ROWS = 250_000


def read_table(document: Document) -> Table:
    if document.head.startswith(b"PAR1"):
        return _read_columnar(document, "Parquet", pl.scan_parquet)
    if document.head.startswith(b"ARROW1"):
        return _read_columnar(document, "Feather", pl.scan_ipc)
    if b"\0" in document.head[:16]:
        raise InputError(
            f"{document.name} is not a tape, Parquet, Feather or UTF-8 text, plain or packed as zip, gz, "
            "bz2 or xz. If it is text, such as UTF-16, save it as UTF-8"
        )
    return read_json(document) if is_json(document) else read_delimited(document)


def _read_columnar(document: Document, kind: str, scan: Callable[..., pl.LazyFrame]) -> Table:
    def read() -> Iterator[pl.DataFrame]:
        try:
            with document.on_disk() as path:
                frame = scan(path.absolute(), glob=False)
                yield pl.DataFrame(schema=frame.collect_schema())
                for start in range(0, frame.select(pl.len()).collect().item(), _CHUNK_ROWS):
                    yield frame.slice(start, _CHUNK_ROWS).collect().with_row_index(PLACE, start + 1)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"{document.name} is a cut or damaged {kind} file: {reason}") from None

    chunks = read()
    empty = next(chunks)
    return Table(document.name, empty.columns, True, chain([empty], chunks))
