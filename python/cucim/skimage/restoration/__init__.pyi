from ._calibration import calibrate_denoiser, denoise_invariant
from ._deconvolution import richardson_lucy, unsupervised_wiener, wiener
from ._denoising import denoise_bilateral, denoise_nl_means, denoise_tv_chambolle
from ._host_only import (
    cycle_spin,
    denoise_tv_bregman,
    denoise_wavelet,
    estimate_sigma,
    inpaint_biharmonic,
    unwrap_phase,
)
from ._rolling_ball import ball_kernel, ellipsoid_kernel, rolling_ball

__all__ = [
    "ball_kernel",
    "calibrate_denoiser",
    "cycle_spin",
    "denoise_bilateral",
    "denoise_invariant",
    "denoise_nl_means",
    "denoise_tv_bregman",
    "denoise_tv_chambolle",
    "denoise_wavelet",
    "ellipsoid_kernel",
    "estimate_sigma",
    "inpaint_biharmonic",
    "richardson_lucy",
    "rolling_ball",
    "unsupervised_wiener",
    "unwrap_phase",
    "wiener",
]
