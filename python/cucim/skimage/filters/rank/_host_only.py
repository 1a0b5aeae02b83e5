from skimage.filters import rank

from cucim._gpu.host_only import host_only

windowed_histogram = host_only(rank.windowed_histogram, __name__)
