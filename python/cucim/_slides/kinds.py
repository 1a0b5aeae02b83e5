"""What an image's values mean. It decides how they are named, shown, resized and compressed."""

import enum
import re
from collections.abc import Sequence
from typing import NamedTuple

Colour = tuple[int, int, int]

PRIMARIES = ((255, 0, 0), (0, 255, 0), (0, 0, 255))
# C405 is a laser's, and not the 405th.
_SAYS_NOTHING = re.compile(r"(c|ch|channel)?[ :_]*\d{0,2}([ :_]+\d+)*|\d+", re.IGNORECASE)
_SAYS_COLOUR = re.compile(
    r"[rgba]|red|green|blue|alpha|.*(bright.?field|h ?& ?e\b|rgb).*", re.IGNORECASE
)


class Kind(enum.StrEnum):
    RGB = "rgb"  # bright-field colour; a fourth channel is alpha
    CHANNELS = "channels"  # markers, as in fluorescence
    LABELS = "labels"  # the numbers of classes or objects
    NUMBERS = "numbers"  # values of which the file says no more

    @classmethod
    def called(cls, name: str) -> "Kind":
        try:
            return cls(str(name).lower())
        except ValueError:
            raise ValueError(f"kind must be one of {', '.join(cls)}, not {name!r}") from None

    def check_fits(self, channel_count: int, name: str) -> None:
        if self is Kind.RGB and channel_count not in (3, 4):
            raise ValueError(f"{name} has {channel_count} channel(s), so its kind cannot be rgb")


class Inference(NamedTuple):
    kind: Kind
    is_certain: bool = True


def names_markers(names: Sequence[str | None]) -> bool:
    return any(
        it and not (_SAYS_NOTHING.fullmatch(it) or _SAYS_COLOUR.fullmatch(it)) for it in names
    )


def infer_kind(
    names: Sequence[str | None], colours: Sequence[Colour | None], typestr: str
) -> Inference:
    """For channels that are stored apart, of which a file gives at most names and colours."""
    spelled = [(it or "").lower() for it in names]
    if spelled in (list("rgb"), list("rgba")):
        return Inference(Kind.RGB)
    # Converters leave no other sign of RGB, yet three markers can look just the same.
    has_primaries = tuple(colours) == PRIMARIES and not names_markers(names)
    if typestr == "|u1" and (has_primaries or spelled == ["red", "green", "blue"]):
        return Inference(Kind.RGB, is_certain=False)
    is_named = any(not _SAYS_NOTHING.fullmatch(it) for it in spelled)
    is_coloured = any(it not in (None, (255, 255, 255)) for it in colours)
    return Inference(Kind.CHANNELS if is_named or is_coloured else Kind.NUMBERS)


def default_channel_names(count: int, kind: Kind) -> tuple[str, ...]:
    """Names for channels that the file leaves unnamed."""
    return tuple("RGBA"[:count]) if kind is Kind.RGB else tuple(f"C{n}" for n in range(count))
