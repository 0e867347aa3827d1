from typing import Any

import numpy as np

from fastml._native.linear.products import Products

class DenseDesign(Products):
    def __init__(
        self, rows: Any, origin: np.ndarray, bias: float, in_float32: bool = False, first_row: int = 0
    ) -> None: ...
