"""Transforms, imputation, denoising and view weights."""
