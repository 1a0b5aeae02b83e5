"""``cucim convert``."""

import re
import sys
import warnings
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from cucim._cli.headings import Grouped
from cucim._cli.options import SLIDE, check_workers, opening_options
from cucim._cli.output import report_outcomes
from cucim._text import printable

_STEPS = 100
_FORMATS = ["tiff", "ome-tiff", "ome-zarr", "ome-zarr-0.4", "dicom"]
_COMPRESSIONS = ["jpeg", "deflate", "zstd", "raw", "none", "auto", "copy"]
_USUAL_QUALITY = 90


def _check_tile_size(context: click.Context, parameter: click.Parameter, size: int) -> int:
    if size % 16:
        raise click.BadParameter(f"{size} is not a multiple of 16")
    return size


def _parse_fields(
    context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    if any("=" not in pair for pair in pairs):
        raise click.BadParameter("give each as KEYWORD=VALUE, such as PatientID=A17")
    return dict(pair.split("=", 1) for pair in pairs)


def _parse_plane(
    context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, int]:
    if not all(re.fullmatch(r"[ZT]=[0-9]{1,9}", it.upper()) for it in pairs):
        raise click.BadParameter("give each as Z=NUMBER or T=NUMBER")
    return {it[0].upper(): int(it[2:]) for it in pairs}


class _Convert(Grouped):
    def headings(self) -> dict[str, str]:
        return {
            "What is read": "series kind plane override-mpp",
            "Only with --format": "dicom-field workers scheduler",
            "Only without --format, as in cuCIM": "output-filename num-workers overlap",
        }


@click.command(cls=_Convert, context_settings={"show_default": True})
@click.argument("src_file", metavar="SLIDES")
@click.argument(
    "dest_folder", type=click.Path(file_okay=False, path_type=Path), default=".", metavar="[FOLDER]"
)
@click.option(
    "--format",
    type=click.Choice(_FORMATS, case_sensitive=False),
    help="The format to write. Each output is named after its slide. Without this option, a single "
    "slide is written to --output-filename, as in cuCIM, and there is nothing to resume.",
)
@click.option(
    "--tile-size",
    type=click.IntRange(min=16),
    default=256,
    callback=_check_tile_size,
    help="The side of a tile, in pixels.",
)
@click.option(
    "--overlap",
    type=click.IntRange(min=0),
    default=0,
    help="This is accepted for cuCIM's sake, and has no effect.",
)
@click.option(
    "--num-workers",
    type=click.IntRange(min=0),
    default=0,
    help="The number of threads to use. With 0, every core is used.",
)
@click.option(
    "--compression",
    type=click.Choice(_COMPRESSIONS, case_sensitive=False),
    default="jpeg",
    show_default=False,
    help="How the tiles are compressed. The default, `auto`, is JPEG for 8-bit RGB images, and "
    "lossless for all others and in OME-Zarr. `copy` keeps the slide's own tiles, so that no pixel "
    "changes.",
)
@click.option(
    "--quality",
    type=click.IntRange(1, 100),
    help=f"The quality of JPEG tiles. The default is {_USUAL_QUALITY}, or 95 without --format.",
)
@click.option(
    "--output-filename",
    default="image.tif",
    help="The name of the new file. NAME.ome.tif gives OME-TIFF.",
)
@click.option(
    "--keep-associated",
    is_flag=True,
    help="Copy the label, macro and thumbnail images, which can show a patient's name.",
)
@click.option(
    "--dicom-field",
    "dicom_fields",
    multiple=True,
    metavar="KEYWORD=VALUE",
    callback=_parse_fields,
    help="Fill a DICOM field in every output, such as PatientID=A17. It can be repeated.",
)
@click.option(
    "--plane",
    multiple=True,
    metavar="Z=N|T=N",
    callback=_parse_plane,
    help="Write only this focal plane or time point, such as Z=0. Give it once for each axis.",
)
@opening_options
@click.option(
    "--device",
    default="auto",
    help="Where JPEG is encoded: cpu, cuda, cuda:N, or auto for a GPU if there is one.",
)
@click.option(
    "--workers",
    type=click.IntRange(min=1),
    help="Convert this many slides at once on local Dask workers.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Use the Dask cluster at this address.")
@click.pass_context
def convert(context: click.Context, /, src_file: str, dest_folder: Path, **options: Any) -> None:
    """Convert slides to DICOM, OME-TIFF, OME-Zarr or plain TIFF.

    \b
        cucim convert slides/ archive/ --format dicom

    SLIDES is a slide, a folder of slides or a CSV list. Each becomes a tiled pyramid in FOLDER,
    which is the current one unless you name it. Run the command again to go on where it stopped.
    """
    given = {it for it in options if context.get_parameter_source(it) != ParameterSource.DEFAULT}
    is_many = bool(options["format"])
    if misplaced := given & (
        {"output_filename", "num_workers"} if is_many else {"workers", "scheduler"}
    ):
        flag = min(misplaced).replace("_", "-")
        raise click.UsageError(f"--{flag} {'cannot be used with' if is_many else 'needs'} --format")
    if options["dicom_fields"] and options["format"] != "dicom":
        raise click.UsageError("--dicom-field needs --format dicom")
    check_workers(options["workers"], options["scheduler"])
    if is_many:
        compression = options["compression"] if "compression" in given else "auto"
        _convert_many(src_file, dest_folder, options | {"compression": compression})
    elif dest_folder.is_dir():
        path = dest_folder / options["output_filename"]
        _convert_one(SLIDE.convert(src_file, None, context), path, options, "compression" in given)
    else:
        raise click.UsageError(f"the folder {dest_folder} does not exist")


def _convert_many(slides: str, folder: Path, options: dict[str, Any]) -> None:
    from cucim._jobs import Running
    from cucim._jobs.conversion import Conversion

    options["quality"] = options["quality"] or _USUAL_QUALITY
    task = Conversion(**{it.name: options[it.name] for it in fields(Conversion)})
    running = Running(options["device"], options["workers"], options["scheduler"], progress=True)
    outcomes = task.run([slides], folder, running)
    report_outcomes(outcomes, folder)


def _one_slide(source: str, options: dict[str, Any]) -> Any:
    from cucim._jobs.inputs import holds_slides
    from cucim.clara import CuImage

    try:
        return CuImage(
            source, series=options["series"], mpp=options["override_mpp"], kind=options["kind"]
        )
    except ValueError:
        if holds_slides(source):
            raise click.UsageError("a folder or a list of slides needs --format") from None
        raise


def _convert_one(source: str, path: Path, options: dict[str, Any], insists: bool) -> None:
    from cucim.clara import write_pyramid
    from cucim.clara.converter.tiff import QUALITY, possible_compression

    with (
        warnings.catch_warnings(record=True) as notes,
        click.progressbar(
            length=_STEPS, label=printable(f"Converting {source}"), file=sys.stderr
        ) as bar,
    ):
        slide = _one_slide(source, options)
        wanted = options["compression"]
        write_pyramid(
            path,
            slide,
            compression=wanted if insists else possible_compression(slide, wanted),
            quality=options["quality"] or QUALITY,
            progress=lambda fraction: bar.update(int(fraction * _STEPS) - bar.pos),
            **{it: options[it] for it in ("tile_size", "keep_associated", "device", "num_workers")},
            **options["plane"],
        )
    for note in notes:
        click.echo(printable(f"Note: {note.message}"), err=True)
