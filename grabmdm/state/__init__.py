"""The immutable analysis state, the actions that change it, and its undo history."""
