import numpy as np

def interpolate(
    points: np.ndarray, seeds: np.ndarray, partners: np.ndarray, steps: np.ndarray, out: np.ndarray
) -> None: ...
def interpolate_sparse(
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    seeds: np.ndarray,
    partners: np.ndarray,
    steps: np.ndarray,
    new_values: np.ndarray,
    new_columns: np.ndarray,
    new_starts: np.ndarray,
) -> None: ...
