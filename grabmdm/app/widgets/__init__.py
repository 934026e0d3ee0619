"""Widgets that display and update the analysis state."""
