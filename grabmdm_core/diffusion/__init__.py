"""The diffusion-maps kernel, its heat kernel, and kernel ridge regression with it."""
