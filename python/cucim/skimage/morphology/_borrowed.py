from cucim.skimage.measure import label

__all__ = ["label"]
