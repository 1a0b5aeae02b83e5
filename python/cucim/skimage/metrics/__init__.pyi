from ._errors import (
    mean_squared_error,
    normalized_mutual_information,
    normalized_root_mse,
    peak_signal_noise_ratio,
)
from ._host_only import hausdorff_pair
from ._segmentations import (
    adapted_rand_error,
    contingency_table,
    hausdorff_distance,
    variation_of_information,
)
from ._similarity import structural_similarity

__all__ = [
    "adapted_rand_error",
    "contingency_table",
    "hausdorff_distance",
    "hausdorff_pair",
    "mean_squared_error",
    "normalized_mutual_information",
    "normalized_root_mse",
    "peak_signal_noise_ratio",
    "structural_similarity",
    "variation_of_information",
]
