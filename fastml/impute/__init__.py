"""Filling gaps."""

from fastml.impute._forest import ForestImputer

__all__ = ["ForestImputer"]
