from skimage import morphology

from cucim.skimage._shared.host_only import host_only

area_closing = host_only(morphology.area_closing, __name__)
area_opening = host_only(morphology.area_opening, __name__)
diameter_closing = host_only(morphology.diameter_closing, __name__)
diameter_opening = host_only(morphology.diameter_opening, __name__)
max_tree = host_only(morphology.max_tree, __name__)
max_tree_local_maxima = host_only(morphology.max_tree_local_maxima, __name__)
mirror_footprint = host_only(morphology.mirror_footprint, __name__)
pad_footprint = host_only(morphology.pad_footprint, __name__)
remove_objects_by_distance = host_only(morphology.remove_objects_by_distance, __name__)
