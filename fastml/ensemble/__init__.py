"""Ensembles of trees."""

from fastml.ensemble._xgb import XGBClassifier, XGBRegressor

__all__ = ["XGBClassifier", "XGBRegressor"]
