"""A line for each slide that ends, and in a terminal a bar below them."""

import re
import sys
from typing import Self

from tqdm import tqdm

from cucim._text import printable
from cucim._warnings import warn

from .records import Record

_BAR = "{percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"


class Progress:
    def __init__(self, slides: int, left: int, is_shown: bool, unit: str) -> None:
        self._slides, self._ended = slides, slides - left
        self._is_shown, self._unit = is_shown, unit
        self._bar = tqdm(
            total=slides,
            initial=self._ended,
            bar_format=_BAR,
            leave=False,
            disable=None if is_shown else True,
            miniters=0,
            smoothing=0,
        )
        if self._ended:
            self.say(f"{self._ended} of {slides} slides were done before")

    def say(self, line: str) -> None:
        if self._is_shown:
            self._bar.write(printable(line), sys.stderr)

    def show_patches(self, done: int, total: int) -> None:
        self._bar.n = self._ended + done / total
        self._bar.update(0)

    def show_slide(self, name: str, record: Record) -> None:
        self._ended += 1
        self.show_patches(0, 1)
        unit = re.sub("(?<=ch)es$|s$", "", self._unit) if record.patches == 1 else self._unit
        outcome = f"failed: {record.error}" if record.error else f"{record.patches:,} {unit}"
        if record.skipped:
            outcome += f", and {len(record.skipped):,} left out as damaged"
        self.say(f"[{self._ended}/{self._slides}] {name}: {outcome}")
        for warning in record.warnings:
            if self._is_shown:
                self.say(f"Warning: {warning}")
            else:
                warn(warning)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.close()
