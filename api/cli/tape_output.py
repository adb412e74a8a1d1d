"""What the commands that write a tape share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tapewise.cli.output import progress
from tapewise.cli.tape_facts import show

if TYPE_CHECKING:
    from tapewise.replay.tape import Tape

OutArgument = Annotated[Path, typer.Argument(metavar="OUT", help="The folder to write the tape to.")]
CompressFlag = Annotated[bool, typer.Option("--compress", help="Compress the tape with LZ4.")]
OverwriteFlag = Annotated[bool, typer.Option("--overwrite", help="Replace a tape that is already at OUT.")]


def prepare(out: Path, overwrite: bool) -> Path:
    """Refuses a bad OUT before any long work. Returns a folder on its disk, as /tmp may be memory."""
    from tapewise.replay.floxlog.writer import check_destination

    return check_destination(out.expanduser(), overwrite=overwrite)


def save_and_show(tape: "Tape", out: Path, compress: bool, overwrite: bool, as_json: bool) -> None:
    with progress("Writing") as update:
        saved = tape.save(out, compress=compress, overwrite=overwrite, progress=update)
    show(str(out), saved.info(), as_json)
