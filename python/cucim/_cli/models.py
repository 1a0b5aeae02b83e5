"""``cucim models``, and the options of the commands that run a network."""

import re
from pathlib import Path

import click

from cucim._cli.options import together


def _numbers(
    context: click.Context, option: click.Parameter, text: str | None
) -> list[float] | None:
    try:
        return None if text is None else [*map(float, re.split(r"[,;\s]+", text.strip("()[] ")))]
    except ValueError:
        raise click.BadParameter("give one number for each channel, as 0.5,0.5,0.5") from None


model_options = together(
    click.option(
        "--weights",
        type=click.Path(path_type=Path),
        help="A file or a folder with the model's weights. A named model then needs no download.",
    ),
    click.option(
        "--trust-code",
        is_flag=True,
        help="Let a model in transformers' format run code of its own.",
    ),
    click.option(
        "--mean",
        metavar="NUMBERS",
        callback=_numbers,
        help="What to subtract from pixels that run from 0 to 1: one number, or one for each "
        "channel with commas between. The default is the model's own. If it has none, `embed` "
        "takes ImageNet's, and `predict` needs to be told.",
    ),
    click.option(
        "--std", metavar="NUMBERS", callback=_numbers, help="What to divide them by then, likewise."
    ),
    click.option(
        "--precision",
        type=click.Choice(["auto", "float32", "float16", "bfloat16"], case_sensitive=False),
        default="auto",
        help="The precision in which the model runs. `auto` is float32 on the CPU, and on a GPU "
        "the fastest way that agrees with float32 on the first batches.",
    ),
)


class_names_option = click.option(
    "--class-names",
    metavar="NAMES",
    callback=lambda context, option, text: text and [it.strip() for it in text.split(",")],
    help="The names of the model's classes 0, 1 and so on, with commas between.",
)


@click.command()
def models() -> None:
    """List the encoders that `cucim embed --model` knows by name.

    Most need you to accept their licence on Hugging Face first, and to run `hf auth login`.
    """
    from cucim.pathology._models.recipes import RECIPES

    rows = [("Name", "Width", "Patch", "Pixel", "Licence", "Model card")]
    for name, it in sorted(RECIPES.items()):
        sizes = str(it.width), f"{it.spec.size} px", f"{it.spec.mpp:g} µm"
        rows.append((name, *sizes, it.licence, it.card))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
