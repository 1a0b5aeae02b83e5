"""`PatchDataset`: the patches of a cohort, with labels, masks, stains and random epochs."""
