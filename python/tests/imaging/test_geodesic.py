import itertools

import cupy as cp
import numpy as np
import pytest
from scipy import sparse

from cucim.core.operations.morphology import geodesic_distance, signed_geodesic_distance
from support.cases import blobs, case, noise, table


def dijkstra(image, mask, weight=1, spacing=1, mask_scale=1e10, channel_axis=None, iterations=None):
    """From one more node, which leads to each pixel at the mask's price."""
    pixels = image[..., None] if channel_axis is None else np.moveaxis(image, channel_axis, -1)
    points, nodes = np.argwhere(np.ones(mask.shape)), np.arange(mask.size)
    pixels = pixels.reshape(mask.size, -1).astype(float)
    edges = [(np.full(mask.size, mask.size), nodes, mask.ravel() * mask_scale)]
    for step in filter(any, itertools.product((-1, 0, 1), repeat=mask.ndim)):
        tails = nodes[((points + step >= 0) & (points + step < mask.shape)).all(axis=1)]
        heads = np.ravel_multi_index((points[tails] + step).T, mask.shape)
        contrast = abs(pixels[tails] - pixels[heads]).sum(axis=1)
        length = np.linalg.norm(np.multiply(step, spacing))
        edges.append((tails, heads, (1 - weight) * length + weight * contrast))
    tails, heads, costs = map(np.concatenate, zip(*edges, strict=True))
    graph = sparse.csr_array((costs, (tails, heads)), (mask.size + 1,) * 2)
    distances = sparse.csgraph.dijkstra(graph, indices=mask.size)[:-1].reshape(mask.shape)
    return distances if image.dtype == float else distances.astype(np.float32)


def signed_dijkstra(image, mask, **options):
    return dijkstra(image, mask, **options) - dijkstra(image, 1.0 - mask, **options)


def converged(*args, function=geodesic_distance, oracle=dijkstra, **options):
    return case(function, *args, iterations=None, oracle=oracle, **options)


FLAT, SOLID = blobs((12, 150), "float64"), noise((2, 6, 27, 7), "float32")
SEEDS, SOLID_SEEDS = noise(FLAT.shape) > 0.005, noise(SOLID.shape[1:]) > 0.02
SIGNED = {"function": signed_geodesic_distance, "oracle": signed_dijkstra}
SMALL = noise((9, 11, 3), "uint8")

test_converged = table(
    converged(FLAT, SEEDS, weight=0.9),
    converged(FLAT, SEEDS, weight=0, spacing=(3, 0.5)),
    converged(SMALL, noise((9, 11), "float64"), mask_scale=900, channel_axis=-1),
    converged(SOLID, SOLID_SEEDS, weight=0.3, spacing=(2, 1, 0.5), channel_axis=0),
    converged(
        SMALL,
        noise((9, 11), "bool"),
        weight=0.5,
        spacing=2,
        mask_scale=1e9,
        channel_axis=2,
        **SIGNED,
    ),
)


@pytest.mark.sanitize
def test_one_scan_is_the_same_on_both_sides_and_not_yet_exact():
    image = noise(FLAT.shape, "float64")
    once = geodesic_distance(image, SEEDS, iterations=1)
    ours = geodesic_distance(cp.asarray(image), SEEDS, iterations=1)
    np.testing.assert_array_equal(ours.get(), once)
    excess = once - dijkstra(image, SEEDS)
    assert excess.min() > -1e-12 and excess.max() > 0.1


@pytest.mark.parametrize("move", [np.asarray, cp.asarray])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"weight": 2}, "weight"),
        ({"spacing": (1, 0)}, "spacing"),
        ({"channel_axis": 0}, "axes"),
        ({"iterations": -1}, "iterations"),
        ({"mask_scale": np.inf}, "mask_scale"),
    ],
)
def test_bad_arguments(move, options, cause):
    with pytest.raises(ValueError, match=cause):
        geodesic_distance(move(FLAT), SEEDS, **options)
