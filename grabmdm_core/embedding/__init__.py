"""Bandwidths, the block operator, its spectrum, the Nyström extension and the 2-D layout."""
