from cucim.skimage.morphology import flood, flood_fill

__all__ = ["flood", "flood_fill"]
