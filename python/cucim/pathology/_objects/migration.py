"""Objects as the first releases pickled them."""

from typing import Any

from cucim.pathology._regions.frames import Frame

from .formats import Provenance
from .objects import Objects


class _OldFrame:
    def __new__(cls, source: Any, shape: Any, scale: Any, pixel_size: Any) -> Any:
        extent = round(shape[1] * scale[0]), round(shape[0] * scale[1])
        return Provenance(source, shape, Frame(extent, scale, pixel_size=pixel_size), ())


class _OldObjects(Objects):
    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__class__ = Objects  # type: ignore[assignment]
        Objects.__init__(self, state["_source"], state["_count"], state["_frame"])
        if "table" in state:
            self.table = state["table"]


OLD_CLASSES = {"Frame": _OldFrame, "Objects": _OldObjects}
