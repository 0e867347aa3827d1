"""Runs scikit-learn's installed tests on fastml: `python -m compat`."""
