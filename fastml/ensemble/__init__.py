"""Ensembles: forests, bagging and boosting."""

from fastml.ensemble._adaboost import AdaBoostClassifier, AdaBoostRegressor
from fastml.ensemble._bagging import BaggingClassifier, BaggingRegressor
from fastml.ensemble._forest import RandomForestClassifier, RandomForestRegressor
from fastml.ensemble._gbdt import GradientBoostingClassifier, GradientBoostingRegressor
from fastml.ensemble._xgb import XGBClassifier, XGBRegressor

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "XGBClassifier",
    "XGBRegressor",
]
