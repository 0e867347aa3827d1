"""From scores to classes."""

import numpy as np


def likeliest(classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The first class with each row's highest score. Of two classes, a lone column is the second's lead."""
    if len(classes) != 2:
        return classes.take(scores.argmax(axis=1))
    return classes.take(scores[:, -1] > (scores[:, 0] if scores.shape[1] == 2 else 0))  # argmax is slow on short rows
