"""Parameter sweeps: one fit for each combination of values and each seed."""
