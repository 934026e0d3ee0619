"""Batch correction: removal of each batch's shift and scale from each feature."""
