from skimage import segmentation

from cucim.skimage._shared.host_only import host_only

active_contour = host_only(segmentation.active_contour, __name__)
felzenszwalb = host_only(segmentation.felzenszwalb, __name__)
quickshift = host_only(segmentation.quickshift, __name__)
