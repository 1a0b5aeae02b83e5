"""Where in a slide to look: patches, tiles, masks, tissue and annotations."""
