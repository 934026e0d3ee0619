"""The results of an analysis state, computed lazily."""
