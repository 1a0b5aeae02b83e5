"""What each job over many slides does with one slide."""
