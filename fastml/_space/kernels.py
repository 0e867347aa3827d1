"""Kernels by name."""

from typing import Literal

from fastml._space.matrices import Formula

KernelName = Literal["linear", "poly", "polynomial", "rbf", "laplacian", "sigmoid", "cosine"]


def kernel_formula(name: str, gamma: float, coef0: float, degree: float) -> Formula:
    """The cosine kernel is the linear one of unit rows."""
    if name in ("rbf", "laplacian"):
        return Formula("squared gap" if name == "rbf" else "absolute gap", "decay", gamma)
    if name in ("poly", "polynomial", "sigmoid"):
        return Formula("product", "tanh" if name == "sigmoid" else "power", gamma, coef0, degree)
    return Formula("product")
