from skimage.filters import rank

from cucim.skimage._shared.host_only import host_only

windowed_histogram = host_only(rank.windowed_histogram, __name__)
