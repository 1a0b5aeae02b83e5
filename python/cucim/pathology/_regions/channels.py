"""Matching the channels of several slides by their names, and never by their places."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from cucim._slides.description import Description
from cucim._slides.reader import SlideReader
from cucim._slides.view import Channels, channel_index

_NUCLEAR = re.compile(r"dapi|hoechst|dna|draq|syto|nucl", re.IGNORECASE)


def nuclear_channel(described: Description) -> int | None:
    """The first whose name is that of a stain of nuclei."""
    names = itertools.zip_longest(described.stored_channel_names, described.channel_aliases)
    return next((n for n, it in enumerate(names) if _NUCLEAR.search(f"{it[0]} {it[1]}")), None)


def channel_list(channels: Channels | None) -> list[int | str] | None:
    """None if there are none."""
    if channels is None:
        return None
    is_single = isinstance(channels, str) or not isinstance(channels, Iterable)
    return [channels] if is_single else list(channels) or None  # type: ignore[list-item, arg-type]


def channel_numbers(slide: SlideReader, channels: Channels) -> tuple[int, ...]:
    try:
        return tuple(channel_index(it, slide.described) for it in channel_list(channels) or ())
    except ValueError as error:
        raise ValueError(f"{slide.described.path}: {error}") from None


def channel_order(own: Sequence[str], wanted: Sequence[str], slide_name: str) -> list[int]:
    """Where each of `wanted` is among a slide's `own`. A marker that repeats keeps its turns."""
    places = {key: place for place, key in enumerate(_keys(own))}
    if places.keys() != set(_keys(wanted)):
        raise ValueError(
            f"{slide_name} has the channels {', '.join(own)}, and the first slide "
            f"{', '.join(wanted)}; choose those to use with channels (--use-channel)"
        )
    return [places[key] for key in _keys(wanted)]


def _keys(names: Sequence[str]) -> list[tuple[str, int]]:
    seen, keys = Counter[str](), []
    for name in (it.strip().casefold() for it in names):
        seen[name] += 1
        keys.append((name, seen[name]))
    return keys
