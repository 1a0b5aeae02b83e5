from ._distance import distance_transform_edt
from ._geodesic import geodesic_distance, signed_geodesic_distance

__all__ = ["distance_transform_edt", "geodesic_distance", "signed_geodesic_distance"]
