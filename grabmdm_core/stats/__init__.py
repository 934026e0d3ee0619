"""Statistical tests and permutations."""
