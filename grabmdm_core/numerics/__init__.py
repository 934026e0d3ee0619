"""Distances, kernels and eigensolvers."""
