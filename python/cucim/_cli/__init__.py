"""The ``cucim`` command."""

import contextlib
import importlib
import warnings
from collections import UserDict
from collections.abc import Iterator
from typing import Any

import click

from cucim import _native
from cucim._text import printable

_COMMANDS = "cells convert demo doctor embed extract info models predict qc read register run"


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
        raise click.UsageError(printable(error.format_message())) from None
    except (ImportError, MemoryError, OSError, RuntimeError, ValueError) as error:
        raise click.ClickException(printable(str(error) or "out of memory")) from None


def _show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    click.echo(printable(f"Warning: {message}"), err=True)


class _Commands(UserDict[str, Any]):
    """It holds the names of their modules, so that a command imports only its own."""

    def __getitem__(self, name: str) -> Any:
        return getattr(importlib.import_module(f"{__name__}.{self.data[name]}"), name)


class _Group(click.Group):
    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with _one_line_errors():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line_errors(), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return super().invoke(ctx)


@click.group(
    cls=_Group,
    commands=_Commands({it: it for it in _COMMANDS.split()} | {"thumbnail": "read"}),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(_native.version, prog_name="anyCIM")
def main() -> None:
    """Read, convert and analyse whole-slide images, on the GPU if there is one."""
