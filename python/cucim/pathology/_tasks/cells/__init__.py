"""Finding the cells of many slides: the work of ``cucim cells``."""
