"""Maps of data in few dimensions."""

from fastml.manifold._trustworthiness import trustworthiness
from fastml.manifold._tsne import TSNE

__all__ = ["TSNE", "trustworthiness"]
