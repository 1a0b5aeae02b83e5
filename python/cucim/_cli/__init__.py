"""The ``cucim`` command."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import click

from cucim import _native
from cucim._cli.cells import cells
from cucim._cli.convert import convert
from cucim._cli.demo import demo
from cucim._cli.doctor import doctor
from cucim._cli.embed import embed
from cucim._cli.extract import extract
from cucim._cli.info import info
from cucim._cli.models import models
from cucim._cli.predict import predict
from cucim._cli.qc import qc
from cucim._cli.read import read, thumbnail
from cucim._cli.register import register
from cucim._cli.run import run
from cucim._text import printable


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
    commands=[
        cells,
        convert,
        demo,
        doctor,
        embed,
        extract,
        info,
        models,
        predict,
        qc,
        read,
        register,
        run,
        thumbnail,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(_native.version, prog_name="anyCIM")
def main() -> None:
    """Read, convert and analyse whole-slide images, on the GPU if there is one."""
