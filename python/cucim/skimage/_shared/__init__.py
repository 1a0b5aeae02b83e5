"""Helpers that several of scikit-image's subpackages use."""
