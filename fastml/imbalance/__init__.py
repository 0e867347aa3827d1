"""Learning when one class is rare: resampling the rows, or moving the decision threshold."""

from fastml.imbalance._random import RandomOverSampler, RandomUnderSampler
from fastml.imbalance._resampled import ResampledClassifier
from fastml.imbalance._smote import SMOTE
from fastml.imbalance._threshold import ThresholdClassifier

__all__ = ["SMOTE", "RandomOverSampler", "RandomUnderSampler", "ResampledClassifier", "ThresholdClassifier"]
