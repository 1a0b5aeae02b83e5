"""A slide's output files. We replace only what we wrote, as we wrote it."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cucim._slides.stores.address import Address
from cucim._writing.guard import refuse_to_replace

DRAFTS = ".anycim-drafts"  # in each folder of results, which may each be on a disk of its own

_MOST_BYTES_DIGESTED = 16 << 20
_STAMPED_DEPTH = 2  # a store may hold a million files, so those near its top stand for the whole


class Stamp(NamedTuple):
    """A file as we wrote it. A small one is known by its content, so it may have been copied."""

    size: int
    modified: int
    digest: str

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        status, digest = path.stat(), ""
        if status.st_size <= _MOST_BYTES_DIGESTED:
            with path.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256").hexdigest()[:32]
        return cls(status.st_size, status.st_mtime_ns, digest)

    def matches(self, path: Path) -> bool:
        now = Stamp.of(path)
        return now.digest == self.digest if self.digest else now[:2] == self[:2]


class Written(NamedTuple):
    """What one slide has in a folder, by names that are relative to it."""

    stamps: dict[str, Stamp]
    time: int

    def is_whole(self, folder: Path) -> bool:
        paths = {folder / name: stamp.size for name, stamp in self.stamps.items()}
        return all(path.is_file() and path.stat().st_size == size for path, size in paths.items())

    def outputs(self, parts: tuple[str, ...]) -> list[str]:
        """The files and stores that lie directly in `parts`, or else at the top."""
        depth = 2 if parts else 1
        return list(dict.fromkeys(str(Path(*Path(it).parts[:depth])) for it in self.stamps))

    def check_replaceable(self, folder: Path, output: str) -> None:
        top = folder / output
        for path in [top, *(top.rglob("*") if top.is_dir() else ())]:
            stamp = self.stamps.get(str(path.relative_to(folder)))
            if path.is_symlink():
                is_ours = False
            elif not path.is_file():
                continue
            elif stamp:  # an empty one has nothing to lose
                is_ours = not path.stat().st_size or stamp.matches(path)
            else:
                is_deep = len(path.relative_to(top).parts) > _STAMPED_DEPTH
                is_in_ours = any(it.startswith(output + os.sep) for it in self.stamps)
                is_ours = is_deep and is_in_ours and path.stat().st_mtime_ns <= self.time
            if not is_ours:
                cause = "has changed since it was written" if stamp else "is there already"
                origin = "" if stamp else ", and no earlier run wrote it"
                raise FileExistsError(
                    f"{path} {cause}{origin}; move or delete {top.name} to have it made again"
                )


class Drafts:
    """One attempt's outputs, which take the place of the `earlier` ones when all are whole."""

    def __init__(
        self, folder: Path, parts: tuple[str, ...], earlier: Written, slide: Address | None
    ) -> None:
        self._folder, self._earlier, self._slide = folder, earlier, slide
        self._replaced, self._paths = earlier.outputs(parts), dict[str, Path]()
        self._rooms: dict[Path, Path] = {}
        for output in self._replaced:
            self._check(output)

    def path_for(self, output: str) -> Path:
        self._check(output)
        self._paths[output] = self._room_beside(output) / "new" / Path(output).name
        return self._paths[output]

    def stamped(self) -> Written:
        stamps, time = {}, 0
        for output, draft in self._paths.items():
            near_top = (draft.glob("/".join("*" * n)) for n in range(1, _STAMPED_DEPTH + 1))
            files = (
                [it for found in near_top for it in sorted(found)] if draft.is_dir() else [draft]
            )
            for file in filter(Path.is_file, files):
                stamps[str(Path(output) / file.relative_to(draft))] = Stamp.of(file)
            os.utime(draft.parent)
            time = draft.parent.stat().st_mtime_ns
        return Written(stamps, time)

    @contextlib.contextmanager
    def taking_their_places(self) -> Iterator[None]:
        """The block saves the record. So after a kill, a record knows whichever files are there."""
        outputs = dict.fromkeys([*self._replaced, *self._paths])
        for output in outputs:
            self._check(output)
        for output in outputs:
            if (path := self._folder / output).exists():
                path.rename(self._room_beside(output) / "old" / path.name)
        yield
        for output, draft in self._paths.items():
            draft.rename(self._folder / output)

    def without_draft_names(self, text: str) -> str:
        for folder, room in self._rooms.items():
            text = text.replace(str(room / "new"), str(folder))
        return text

    def discard(self) -> None:
        for room in self._rooms.values():
            shutil.rmtree(room, ignore_errors=True)

    def _check(self, output: str) -> None:
        refuse_to_replace(self._slide, self._folder / output)
        self._earlier.check_replaceable(self._folder, output)

    def _room_beside(self, output: str) -> Path:
        folder = (self._folder / output).parent
        if folder not in self._rooms:
            (folder / DRAFTS).mkdir(exist_ok=True)
            room = self._rooms[folder] = Path(tempfile.mkdtemp(dir=folder / DRAFTS))
            (room / "new").mkdir()
            (room / "old").mkdir()
        return self._rooms[folder]
