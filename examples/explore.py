"""Explore unlabelled rows: reduce them with PCA, choose a number of clusters, and map them with t-SNE."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot
from sklearn.datasets import load_digits

from fastml.cluster import AgglomerativeClustering, KMeans, choose_k
from fastml.decomposition import PCA
from fastml.manifold import TSNE
from fastml.metrics import adjusted_rand_score
from fastml.plot import plot_dendrogram, plot_elbow, plot_embedding, plot_explained_variance, plot_silhouette
from fastml.preprocessing import StandardScaler

MOST_ROWS = 10_000


def load(path: Path | None) -> np.ndarray:
    if path is None:
        return load_digits().data  # Alpaydin and Kaynak, UCI; pixels share a unit, so they need no scaling
    table = pd.read_csv(path, low_memory=False).select_dtypes("number").dropna(axis="columns", how="all")
    sample = table.sample(min(len(table), MOST_ROWS), random_state=0)
    print(f"Using {len(sample):,} of {len(table):,} rows, with medians for gaps, and the columns {list(table)}")
    return StandardScaler().fit_transform(sample.fillna(table.median()))


def run(X: np.ndarray, output: Path) -> None:
    pca = PCA(0.95).fit(X)
    reduced = pca.transform(X)
    print(f"{pca.n_components_} components keep 95% of the variance of {X.shape[1]} columns")

    choice = choose_k(reduced, range(2, 16), random_state=0)
    labels = KMeans(choice.best_k, n_init=3, random_state=0).fit_predict(reduced)
    ward = AgglomerativeClustering(choice.best_k).fit(reduced)
    print(f"The silhouette is best with {choice.best_k} clusters, and the elbow is at {choice.elbow}")
    print(f"k-means and Ward agree with an adjusted Rand index of {adjusted_rand_score(labels, ward.labels_):.2f}")

    layout = [["map", "variance", "elbow"], ["map", "silhouette", "merges"]]
    figure, ax = pyplot.subplot_mosaic(layout, figsize=(13, 5.6), width_ratios=[2, 1, 1], layout="constrained")
    plot_embedding(TSNE(random_state=0).fit(reduced), labels, ax=ax["map"])
    ax["map"].set(title="t-SNE, coloured by k-means cluster", xticks=[], yticks=[])
    plot_explained_variance(pca, ax=ax["variance"]).set_title("PCA")
    plot_elbow(choice, ax=ax["elbow"]).set_title("Choosing k")
    plot_silhouette(reduced, labels, ax=ax["silhouette"]).set_title("k-means")
    plot_dendrogram(ward, max_leaves=18, ax=ax["merges"]).set_title("Ward")
    figure.savefig(output / "explore.png", dpi=85)
    print(f"Wrote explore.png to {output}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a comma-separated file with a header; by default, digits")
    parser.add_argument("--output", type=Path, default=Path("build/examples"), help="the folder to write to")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    run(load(arguments.data), arguments.output)
