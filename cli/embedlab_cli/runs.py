"""Commands on the project's runs."""

import typer

app = typer.Typer(help="List, compare, trace and deliver runs.", no_args_is_help=True)
