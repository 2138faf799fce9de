"""fb secret import"""

import typer

app = typer.Typer()
