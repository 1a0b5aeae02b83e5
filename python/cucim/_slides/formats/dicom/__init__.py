"""DICOM: whole-slide images, as one file or a folder of them, and ordinary images."""

from cucim._slides.formats.dicom.fields import blaming
from cucim._slides.formats.dicom.folder import open_folder, open_series_of, open_with_smaller_levels
from cucim._slides.formats.dicom.instance import Instance
from cucim._slides.formats.dicom.ordinary import open_ordinary
from cucim._slides.formats.dicom.tiling import Tiling
from cucim._slides.formats.dicom.whole_slide import open_whole_slide
from cucim._slides.slide import Scenes, Slide
from cucim._slides.stores.opened_file import OpenedFile

__all__ = ["open_folder", "open_slide"]


def open_slide(file: OpenedFile) -> Slide | Scenes:
    with blaming(file.name):
        instance = Instance(file)
        if not instance.is_whole_slide:
            return open_ordinary(instance)
        if file.is_remote:
            return open_whole_slide([Tiling([instance])], {})
        return (open_series_of if file.files.takes_whole_series else open_with_smaller_levels)(
            instance
        )
