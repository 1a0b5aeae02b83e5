"""What an encoder wants as its input, and which of its outputs are the features."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

Triple = tuple[float, ...]

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
POOLS = "output", "class", "mean", "class+mean"
BY_PROCESSOR = "processor"  # as an interpolation: the model's own image processor does it all


@dataclass(frozen=True)
class ModelSpec:
    """A patch is resized to `resize`, and then cut to `crop`, along both axes."""

    size: int = 224  # of the patches that it is usually given
    mpp: float | None = None
    resize: int | None = None
    crop: tuple[int, int] | None = None  # the first pixel, and the end
    interpolation: str = "bilinear"
    mean: Triple | None = None  # None for ImageNet's with RGB, and for none with other channels
    std: Triple | None = None
    pool: str = "output"
    takes_one_size: bool = False
    doubt: str = ""  # why its normalisation cannot be known

    @classmethod
    def of_timm(cls, record: Mapping[str, Any]) -> "ModelSpec":
        """From a ``pretrained_cfg``, as timm's transform for evaluation has it."""
        mean, std = (
            tuple(map(float, record[it])) if it in record else None for it in ("mean", "std")
        )
        spec = cls(mean=mean, std=std, takes_one_size=bool(record.get("fixed_input_size")))
        if "input_size" not in record:
            return spec
        side, interpolation = int(record["input_size"][-1]), record.get("interpolation", "bilinear")
        resize = math.floor(side / (record.get("crop_pct") or 1))
        return replace(spec, size=side, interpolation=interpolation).resized(resize, side)

    def resized(self, resize: int, side: int | None = None) -> "ModelSpec":
        """With a crop from the middle, where torchvision has it."""
        start = round((resize - (side or resize)) / 2)
        return replace(self, resize=resize, crop=(start, start + side) if side and start else None)

    def described_input(self, pieces: str) -> str:
        steps = [f"resized to {self.resize} ({self.interpolation})"] * bool(self.resize)
        steps += [f"cropped to {self.crop[1] - self.crop[0]}"] if self.crop else []
        mean, std = (" ".join(f"{n:g}" for n in it or ()) for it in (self.mean, self.std))
        steps.append(f"normalised with mean {mean or 'as usual'} and std {std or 'as usual'}")
        if self.interpolation == BY_PROCESSOR:
            steps = ["prepared by the model's own image processor"]
        elif not (mean or std):
            steps[-1] = "normalised with ImageNet's mean and std if they are RGB"
        scale = f"{self.mpp:g} µm" if self.mpp else "full resolution"
        return f"{pieces} of {self.size} px at {scale}, {', '.join(steps)}"

    def described(self) -> str:
        features = {"output": "its output", "class": "the class token", "mean": "the mean token"}
        taken = features.get(self.pool, "the class token and the mean token")
        return f"{self.described_input('patches')}; features are {taken}"
