"""Statistical analyses of a dataset and its fitted map. Each analysis returns an `Answer`."""
