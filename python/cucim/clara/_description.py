"""Regions that release 0.1 pickled look for their classes here."""

from cucim._slides.description import Description, Placement, Spacing

__all__ = ["Description", "Placement", "Spacing"]
