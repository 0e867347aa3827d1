from typing import Any

from fastml._native.linear.products import Products

class SparseDesign(Products):
    def __init__(self, matrix: Any, bias: float) -> None: ...
