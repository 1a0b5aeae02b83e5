"""The rest of scikit-image's restoration module, for NumPy arrays."""

from skimage import restoration

from cucim.skimage._shared.host_only import host_only

cycle_spin = host_only(restoration.cycle_spin, __name__)
denoise_tv_bregman = host_only(restoration.denoise_tv_bregman, __name__)
denoise_wavelet = host_only(restoration.denoise_wavelet, __name__)
estimate_sigma = host_only(restoration.estimate_sigma, __name__)
inpaint_biharmonic = host_only(restoration.inpaint_biharmonic, __name__)
unwrap_phase = host_only(restoration.unwrap_phase, __name__)
