from typing import Any

import numpy as np

def merge_private_columns(matrix: Any) -> tuple[Any, tuple[np.ndarray, np.ndarray]]: ...
