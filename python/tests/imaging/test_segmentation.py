import cupy as cp
import numpy as np
import pytest
import skimage.measure
import skimage.segmentation

from cucim.skimage import segmentation
from support.cases import assert_matches, blobs, case, covers, noise, table


def patches(shape, share=0.55):
    levels = (blobs(shape, sigma=1.5) * 8).astype(np.int32)
    return skimage.measure.label(levels * (levels > 8 * share)).astype(np.int32)


LABELS, SOLID = patches((37, 45)), patches((6, 9, 11))
SCATTERED = (noise((40, 270), "uint8") * (noise((40, 270)) < 0.01)).astype(np.int32)
GREY, COLOUR = blobs(LABELS.shape, "float64"), noise((*LABELS.shape, 3), "uint8")


def marked(*args, order=3, **kwargs):
    return skimage.segmentation.mark_boundaries(*args, **kwargs)


test_boundaries = table(
    (case(segmentation.find_boundaries, LABELS, mode=m) for m in ("thick", "inner", "subpixel")),
    (case(segmentation.find_boundaries, LABELS, 2, "outer", background) for background in (0, 3)),
    case(segmentation.find_boundaries, SOLID, 2, "outer"),
    case(segmentation.find_boundaries, SOLID, mode="subpixel"),
    case(segmentation.find_boundaries, LABELS[9] > 0),
    (
        case(segmentation.find_boundaries, LABELS[:23, :24].astype(dtype), connectivity, mode)
        for dtype, connectivity, mode in [
            ("i4", 1, "thick"),
            ("i8", 2, "inner"),
            ("u1", 1, "outer"),
        ]
    ),
    case(segmentation.mark_boundaries, GREY, LABELS),
    case(segmentation.mark_boundaries, COLOUR, LABELS, (1, 0, 0), (0, 0, 1), "inner", 2),
    case(segmentation.mark_boundaries, COLOUR, LABELS, mode="subpixel", order=3, oracle=marked),
    case(segmentation.clear_border, LABELS),
    case(segmentation.clear_border, SOLID, 1, 9, out=SOLID),
    case(segmentation.clear_border, LABELS > 0, mask=GREY < 0.9),
    case(segmentation.clear_border, LABELS, 37, raises=ValueError),
)

test_expand_labels = table(
    (case(segmentation.expand_labels, SCATTERED, d) for d in (0, 1, 2**0.5, 4, 4.9, 15, 16, -1)),
    case(segmentation.expand_labels, LABELS, 3),
    case(segmentation.expand_labels, LABELS * 0, 20),
    case(segmentation.expand_labels, SOLID, 2, (2, 1, 0.5)),
)


def assert_same_map(ours, theirs):
    assert len(ours) == len(theirs)
    np.testing.assert_array_equal(np.asarray(ours), np.asarray(theirs))


@covers(segmentation.relabel_sequential, "label_field", "offset")
@pytest.mark.parametrize(
    ("labels", "offset"), [(LABELS * 3, 1), (LABELS + 2, 5), (SOLID.astype("u1"), 300)]
)
def test_relabel_sequential(labels, offset):
    ours, forth, back = segmentation.relabel_sequential(cp.asarray(labels), offset)
    theirs, *maps = skimage.segmentation.relabel_sequential(labels, offset)
    assert_matches([ours, forth[cp.asarray(labels)], back(ours)], [theirs, theirs, labels])
    forth[1:3] = maps[0][1:3] = 7
    for mine, expected in zip((forth, back), maps, strict=True):
        assert_same_map(mine, expected)


@covers(segmentation.join_segmentations, "return_mapping")
def test_joined_labels_map_back():
    halves = cp.asarray(LABELS * 2), cp.asarray(LABELS[::-1] + 1)
    joined, *maps = segmentation.join_segmentations(*halves, return_mapping=True)
    assert_matches([back[joined] for back in maps], [half.get() for half in halves])


test_relabelling = table(
    case(segmentation.join_segmentations, LABELS, LABELS[::-1] * 2),
    case(segmentation.join_segmentations, LABELS, LABELS.T, raises=ValueError),
    case(segmentation.relabel_sequential, LABELS - 1, raises=ValueError),
    case(segmentation.relabel_sequential, LABELS, 0, raises=ValueError),
    case(segmentation.relabel_sequential, GREY, raises=TypeError),
)

SMALL, VOLUME = GREY[:16, :21], blobs((7, 8, 9), "float64")
EDGES = skimage.segmentation.inverse_gaussian_gradient(GREY, sigma=1)
snake_of_means, snake_of_edges = (
    segmentation.morphological_chan_vese,
    segmentation.morphological_geodesic_active_contour,
)

# scikit-image alternates two smoothings across calls, so each case smooths an even number of times.
test_level_sets = table(
    case(segmentation.checkerboard_level_set, (7, 9), 2),
    case(segmentation.disk_level_set, (9, 12), center=(3, 4), radius=3),
    case(segmentation.inverse_gaussian_gradient, GREY, 50, 2),
    case(segmentation.chan_vese, SMALL, 0.1, 1, 2, 0.02, 30, 0.4, "disk"),
    case(
        segmentation.chan_vese,
        SMALL,
        max_num_iter=3,
        init_level_set=SMALL.T.T[::-1] - 0.5,
        extended_output=True,
    ),
    case(segmentation.chan_vese, SMALL, max_num_iter=4, init_level_set="small disk"),
    case(segmentation.chan_vese, SMALL, max_num_iter=6),
    case(segmentation.chan_vese, SMALL, init_level_set="ring", raises=ValueError),
    case(snake_of_means, GREY, 4),
    case(snake_of_means, VOLUME, 1, "disk", 2, 1, 2, lambda levels: None),
    case(snake_of_edges, EDGES, 4),
    case(snake_of_edges, EDGES, 3, GREY > 0.7, 2, balloon=1),
    case(snake_of_edges, VOLUME, 2, "disk", 1, 0.6, -1, lambda levels: None),
    case(snake_of_edges, EDGES[0], 2, raises=ValueError),
)


def test_a_snake_reports_each_step():
    seen = []
    last = snake_of_means(cp.asarray(SMALL), 2, iter_callback=seen.append)
    assert len(seen) == 3 and seen[-1] is last and (seen[0] != last).any()


def seeds(shape, walls=False):
    labels = (noise(shape, seed=2) * 3 + 1).astype(np.int32) * 2 * (noise(shape, seed=3) < 0.2)
    if walls:
        labels[4], labels[:4] = -1, 0
    return labels


WALKED = GREY[:11, :13]

test_random_walker = table(
    case(segmentation.random_walker, WALKED, seeds(WALKED.shape)),
    case(segmentation.random_walker, WALKED, seeds(WALKED.shape), 20, "bf", return_full_prob=True),
    case(segmentation.random_walker, WALKED, seeds(WALKED.shape, walls=True), 20, "cg", 1e-5),
    case(
        segmentation.random_walker, VOLUME[:4], seeds((4, 8, 9)), 9, spacing=(2, 1, 1), prob_tol=0.1
    ),
    case(segmentation.random_walker, COLOUR[:9, :8], seeds((9, 8)), 9, copy=False, channel_axis=-1),
    case(segmentation.random_walker, WALKED, seeds(WALKED.shape) + 1),
    case(segmentation.random_walker, WALKED, seeds(WALKED.shape) * 0, raises=ValueError),
    case(segmentation.random_walker, WALKED, seeds((3, 3)), raises=ValueError),
    case(segmentation.random_walker, WALKED, seeds(WALKED.shape), mode="lu", raises=ValueError),
)
