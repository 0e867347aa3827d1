"""Decision trees."""

from fastml.tree._cart import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._export import export_text
from fastml.tree._measures import entropy, gain_ratio, gini, information_gain
from fastml.tree._quinlan import C45Classifier, ID3Classifier

__all__ = [
    "C45Classifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ID3Classifier",
    "entropy",
    "export_text",
    "gain_ratio",
    "gini",
    "information_gain",
]
