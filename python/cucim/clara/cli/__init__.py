"""The ``cucim`` command."""

import contextlib
from collections.abc import Iterator
from typing import Any

import click

from cucim import _native
from cucim.clara.cli._convert import convert
from cucim.clara.cli._demo import demo as _demo
from cucim.clara.cli._doctor import doctor as _doctor
from cucim.clara.cli._extract import extract as _extract
from cucim.clara.cli._info import info as _info
from cucim.clara.cli._output import printable as _printable
from cucim.clara.cli._read import read as _read
from cucim.clara.cli._read import thumbnail as _thumbnail

__all__ = ["convert", "main"]


@contextlib.contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except (
        click.exceptions.NoArgsIsHelpError,
        click.exceptions.Exit,
        click.Abort,
        BrokenPipeError,
    ):
        raise
    except click.UsageError as error:
        raise click.UsageError(_printable(error.format_message())) from None
    except (MemoryError, OSError, RuntimeError, ValueError) as error:
        raise click.ClickException(_printable(str(error) or "out of memory")) from None


class _Group(click.Group):
    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with _one_line_errors():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line_errors():
            return super().invoke(ctx)


@click.group(
    cls=_Group,
    commands=[convert, _demo, _doctor, _extract, _info, _read, _thumbnail],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(_native.version, prog_name="anyCIM")
def main() -> None:
    """Read whole-slide images, on the GPU where there is one."""
