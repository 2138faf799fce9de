"""fb secret rotate"""

import typer

app = typer.Typer()
