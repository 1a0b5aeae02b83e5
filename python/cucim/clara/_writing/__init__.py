"""Writing tiled pyramids."""
