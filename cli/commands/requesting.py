"""fb secret request"""

import typer

app = typer.Typer()
