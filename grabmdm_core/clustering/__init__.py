"""Hierarchical and k-means clustering on diffusion axes, cluster separation and metrics."""
