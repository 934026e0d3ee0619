"""GRAB-MDM: the estimators, method selection, the fitting pipeline and its diagnostics."""
