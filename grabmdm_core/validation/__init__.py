"""Validation of the arrays, DataFrames and AnnData objects that estimators take."""
