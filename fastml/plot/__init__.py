"""Pictures of models and their results. Each function draws on `ax`, or on a new figure, and returns the axes."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ModuleNotFoundError(
        "fastml.plot needs matplotlib. Install the plot extra with `pip install '/path/to/fastml[plot]'` or "
        "`pip install 'fastml[plot] @ git+<repository URL>'`, or just run `pip install matplotlib`. "
        "Do not install it by name alone: fastml on PyPI is another project.",
        name="matplotlib",
    )

from fastml.plot._boundary import plot_decision_boundary
from fastml.plot._clusters import plot_dendrogram, plot_elbow, plot_k_distances, plot_silhouette
from fastml.plot._maps import plot_embedding, plot_explained_variance
from fastml.plot._models import plot_importances, plot_training_curves
from fastml.plot._scores import plot_confusion_matrix, plot_precision_recall_curve, plot_roc_curve
from fastml.plot._tree import plot_tree

__all__ = [
    "plot_confusion_matrix",
    "plot_decision_boundary",
    "plot_dendrogram",
    "plot_elbow",
    "plot_embedding",
    "plot_explained_variance",
    "plot_importances",
    "plot_k_distances",
    "plot_precision_recall_curve",
    "plot_roc_curve",
    "plot_silhouette",
    "plot_training_curves",
    "plot_tree",
]
