"""fb secret presign, and importing AWS profiles."""

import typer

app = typer.Typer()
