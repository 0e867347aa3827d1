"""Scores, and distances and kernels between rows."""

from fastml.metrics._areas import average_precision_score, roc_auc_score
from fastml.metrics._classification import accuracy_score, balanced_accuracy_score, confusion_matrix
from fastml.metrics._clustering import adjusted_rand_score, silhouette_samples, silhouette_score
from fastml.metrics._curves import auc, precision_recall_curve, roc_curve
from fastml.metrics._losses import log_loss, mean_absolute_error, mean_squared_error, r2_score, root_mean_squared_error
from fastml.metrics._named import DistanceMetric
from fastml.metrics._rates import (
    f1_score,
    false_positive_rate,
    fbeta_score,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
    true_positive_rate,
)
from fastml.metrics._report import classification_report
from fastml.metrics.pairwise import (
    euclidean_distances,
    nan_euclidean_distances,
    pairwise_distances,
    pairwise_distances_argmin,
    pairwise_distances_argmin_min,
    pairwise_distances_chunked,
    pairwise_kernels,
)

__all__ = [
    "DistanceMetric",
    "accuracy_score",
    "adjusted_rand_score",
    "auc",
    "average_precision_score",
    "balanced_accuracy_score",
    "classification_report",
    "confusion_matrix",
    "euclidean_distances",
    "f1_score",
    "false_positive_rate",
    "fbeta_score",
    "log_loss",
    "mean_absolute_error",
    "mean_squared_error",
    "nan_euclidean_distances",
    "pairwise_distances",
    "pairwise_distances_argmin",
    "pairwise_distances_argmin_min",
    "pairwise_distances_chunked",
    "pairwise_kernels",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "r2_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "root_mean_squared_error",
    "silhouette_samples",
    "silhouette_score",
    "true_positive_rate",
]
