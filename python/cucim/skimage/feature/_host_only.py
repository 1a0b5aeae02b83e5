"""The rest of scikit-image's feature module, for NumPy arrays."""

from skimage import feature

from cucim.skimage._shared.host_only import host_only

BRIEF = host_only(feature.BRIEF, __name__)
CENSURE = host_only(feature.CENSURE, __name__)
Cascade = host_only(feature.Cascade, __name__)
ORB = host_only(feature.ORB, __name__)
SIFT = host_only(feature.SIFT, __name__)
corner_fast = host_only(feature.corner_fast, __name__)
corner_moravec = host_only(feature.corner_moravec, __name__)
corner_orientations = host_only(feature.corner_orientations, __name__)
corner_subpix = host_only(feature.corner_subpix, __name__)
draw_haar_like_feature = host_only(feature.draw_haar_like_feature, __name__)
draw_multiblock_lbp = host_only(feature.draw_multiblock_lbp, __name__)
fisher_vector = host_only(feature.fisher_vector, __name__)
haar_like_feature = host_only(feature.haar_like_feature, __name__)
haar_like_feature_coord = host_only(feature.haar_like_feature_coord, __name__)
learn_gmm = host_only(feature.learn_gmm, __name__)
multiblock_lbp = host_only(feature.multiblock_lbp, __name__)
plot_matched_features = host_only(feature.plot_matched_features, __name__)
