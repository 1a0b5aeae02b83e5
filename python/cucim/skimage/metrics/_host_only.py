"""The rest of scikit-image's metrics module, for NumPy arrays."""

from skimage import metrics

from cucim.skimage._shared.host_only import host_only

hausdorff_pair = host_only(metrics.hausdorff_pair, __name__)
