"""The rest of scikit-image's transform module, for NumPy arrays."""

from skimage import transform

from cucim.skimage._shared.host_only import host_only

frt2 = host_only(transform.frt2, __name__)
hough_circle = host_only(transform.hough_circle, __name__)
hough_circle_peaks = host_only(transform.hough_circle_peaks, __name__)
hough_ellipse = host_only(transform.hough_ellipse, __name__)
hough_line = host_only(transform.hough_line, __name__)
hough_line_peaks = host_only(transform.hough_line_peaks, __name__)
ifrt2 = host_only(transform.ifrt2, __name__)
order_angles_golden_ratio = host_only(transform.order_angles_golden_ratio, __name__)
probabilistic_hough_line = host_only(transform.probabilistic_hough_line, __name__)
