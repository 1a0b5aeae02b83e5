from . import color, expose, intensity, morphology, spatial

__all__ = ["color", "expose", "intensity", "morphology", "spatial"]
