"""`cucim.skimage` can stand in for `skimage`, and says what it cannot do on the GPU."""

import importlib
import inspect

import cupy as cp
import numpy as np
import pytest

import cucim.skimage
from cucim.skimage import measure, morphology

MODULES = [
    *(name for name in cucim.skimage.__all__ if inspect.ismodule(getattr(cucim.skimage, name))),
    "filters.rank",
]


def public(module):
    members = {name: getattr(module, name) for name in module.__all__}
    return {name: member for name, member in members.items() if callable(member)}


@pytest.mark.parametrize("name", sorted(set(MODULES) - {"data"}))
def test_every_name_is_there_and_none_computes_on_the_host_unasked(name):
    ours = public(importlib.import_module(f"cucim.skimage.{name}"))
    assert not public(importlib.import_module(f"skimage.{name}")).keys() - ours.keys()
    for member in ours.values():
        if not getattr(member, "runs_on_gpu", True):
            with pytest.raises(NotImplementedError, match=member.__name__):
                member(cp.zeros((3, 3)))


def test_they_work_on_numpy_arrays():
    assert morphology.area_opening(np.eye(3, dtype=np.uint8), 2).sum() == 0
    points = np.array([[0.0, 1], [1, 0], [0, -1], [-1, 0]])
    circle, inliers = measure.ransac(points, measure.CircleModel, 3, 0.1, rng=0)
    assert isinstance(circle, measure.CircleModel) and inliers.all()
    with pytest.raises(NotImplementedError, match="residuals"):
        circle.residuals(cp.asarray(points))
