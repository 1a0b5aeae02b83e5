"""Whatever is done to a job's slides and folder, a run equals a fresh one or is refused."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest
import shapely
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from cucim import pathology
from support.pathology import write_slide

pytest.importorskip("torch")

PLACES = st.sampled_from(["x/a.tif", "y/a.tif", "x/b.tif", "y/c.tif"])
CHOICE = st.integers(0, 99)
REFUSALS = "other parameters", "has changed since it was written", "no earlier run wrote", "left it"


class Killed(BaseException):
    pass


def model_of(gain):
    return lambda pixels: pixels.mean((2, 3)) * gain


class Folder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.out, self.mask = self.root / "out", self.root / "mask.geojson"
        self.slides, self.users_files, self.gain, self.count = {}, {}, 1, 0

    def teardown(self):
        shutil.rmtree(self.root)

    @initialize()
    def start(self):
        self.edit_mask(2)
        self.add_or_replace_slide("x/a.tif")

    @rule(place=PLACES)
    def add_or_replace_slide(self, place):
        """All are of one size, and differ in a single patch."""
        self.count += 1
        pixels = np.full((32, 64, 3), 100, np.uint8)
        pixels[:16, :16] = self.count
        (path := self.root / place).parent.mkdir(exist_ok=True)
        self.slides[write_slide(path, pixels)] = pixels

    @rule(choice=CHOICE, place=PLACES, keeps_time=st.booleans())
    def move_slide(self, choice, place, keeps_time):
        if (old := self.pick(self.slides, choice)) != (new := self.root / place):
            new.parent.mkdir(exist_ok=True)
            (shutil.copy2 if keeps_time else shutil.copyfile)(old, new)
            old.unlink()
            self.slides[new] = self.slides.pop(old)

    @precondition(lambda self: len(self.slides) > 1)
    @rule(choice=CHOICE)
    def remove_slide(self, choice):
        (path := self.pick(self.slides, choice)).unlink()
        del self.slides[path]

    @rule(columns=st.integers(1, 4))
    def edit_mask(self, columns):
        self.columns = columns
        self.mask.write_text(json.dumps(shapely.box(0, 0, 16 * columns, 16).__geo_interface__))

    @rule(gain=st.sampled_from([1, 1, 2]))
    def change_model(self, gain):
        self.gain = gain

    @precondition(lambda self: (self.out / "features").exists())
    @rule(
        name=st.sampled_from(
            [
                "features/a.h5",
                "features/b.h5",
                "pictures/c.jpg",
                "manifest.csv",
                "features/.a.partial",
            ]
        )
    )
    def add_or_edit_a_file(self, name):
        with (path := self.out / name).open("ab") as file:
            file.write(b"the user's own")
        self.users_files[path] = path.read_bytes()

    @precondition(lambda self: self.users_files)
    @rule()
    def take_the_files_away(self):
        while self.users_files:
            self.users_files.popitem()[0].unlink()

    @rule(steps=st.integers(0, 14))
    def kill(self, steps):
        """Before some renaming, after which nothing more gets its name."""
        left = iter(range(steps))

        def dying(rename):
            def step(*arguments):
                if next(left, None) is None:
                    raise Killed
                return rename(*arguments)

            return step

        with (
            mock.patch.multiple(Path, rename=dying(Path.rename), replace=dying(Path.replace)),
            contextlib.suppress(Killed, FileExistsError, ValueError),
        ):
            self.embed()

    @rule()
    def run(self):
        try:
            outcomes = self.embed()
        except (FileExistsError, ValueError) as error:
            outcomes = []
            assert any(it in str(error) for it in REFUSALS)
            assert self.users_files or self.stored_gains() - {self.gain}
        for outcome in outcomes:
            if outcome.error:
                assert any(str(it) in outcome.error for it in self.users_files), outcome.error
                continue
            with h5py.File(outcome.files[0]) as file:
                assert file["coords"][:].tolist() == [[16 * n, 0] for n in range(self.columns)]
                expected = self.slides[Path(outcome.slide)][0, : 16 * self.columns : 16] / 255
                np.testing.assert_allclose(file["features"], expected * self.gain, atol=1e-5)
        assert len({it.name for it in outcomes}) == len(outcomes)
        assert not (outcomes and list(self.out.rglob(".anycim-drafts")))

    @invariant()
    def the_users_files_are_untouched(self):
        assert {path: path.read_bytes() for path in self.users_files} == self.users_files

    @invariant()
    def models_do_not_mix(self):
        assert len(self.stored_gains() - {None}) <= 1

    def stored_gains(self):
        """None for a file that has no patch to tell by."""
        gains = set()
        for path in set(self.out.glob("features/*.h5")) - set(self.users_files):
            with h5py.File(path) as file:
                features = file["features"][:]
            gains.add(round(features[1, 0] * 2.55) if len(features) > 1 else None)
        return gains | ({None} if list(self.out.glob("pictures/*.jpg")) and not gains else set())

    def embed(self):
        options = {"mask": self.mask, "mean": [0] * 3, "std": [1] * 3, "device": "cpu"}
        return pathology.embed(list(self.slides), self.out, model_of(self.gain), 16, **options)

    @staticmethod
    def pick(among, choice):
        return sorted(among)[choice % len(among)]


TestFolder = Folder.TestCase
TestFolder.settings = settings(max_examples=30, stateful_step_count=25)
