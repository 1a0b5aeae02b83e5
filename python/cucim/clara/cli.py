"""The ``cucim`` command."""

from cucim._cli import main
from cucim._cli.convert import convert

__all__ = ["convert", "main"]
