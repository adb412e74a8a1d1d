"""`tapewise tape ...`"""

import typer

app = typer.Typer(help="Make, inspect and convert tapes.", no_args_is_help=True)
