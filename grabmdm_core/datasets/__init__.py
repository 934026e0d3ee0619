"""The Dataset container, simulators and sample data."""
