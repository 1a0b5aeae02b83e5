"""The rest of scikit-image's util module, for NumPy arrays."""

from skimage import util

from cucim.skimage._shared.host_only import host_only

apply_parallel = host_only(util.apply_parallel, __name__)
label_points = host_only(util.label_points, __name__)
lookfor = host_only(util.lookfor, __name__)
regular_grid = host_only(util.regular_grid, __name__)
regular_seeds = host_only(util.regular_seeds, __name__)
slice_along_axes = host_only(util.slice_along_axes, __name__)
unique_rows = host_only(util.unique_rows, __name__)

# These must be the very classes that scikit-image raises.
FailedEstimationAccessError = util.FailedEstimationAccessError
PendingSkimage2Change = util.PendingSkimage2Change
