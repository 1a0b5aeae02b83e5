"""From patches as they were read to the batches that a model takes."""
