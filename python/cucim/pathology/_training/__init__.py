"""What `PatchDataset` adds for training: labels, masks, and epochs drawn at random."""
