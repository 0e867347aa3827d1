"""Read handwritten digits: choose among linear models, an SVM and k-NN by cross-validation, and see the mistakes."""

import argparse
from pathlib import Path

from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline

from fastml.decomposition import PCA
from fastml.linear_model import LogisticRegression
from fastml.neighbors import KNeighborsClassifier
from fastml.plot import plot_confusion_matrix, plot_decision_boundary
from fastml.preprocessing import MinMaxScaler
from fastml.svm import SVC, LinearSVC

CANDIDATES = [
    (LogisticRegression(), {"logisticregression__C": [1, 10]}),
    (LinearSVC(), {"linearsvc__C": [0.1, 1]}),
    (SVC(), {"svc__C": [1, 10]}),
    (KNeighborsClassifier(), {"kneighborsclassifier__n_neighbors": [1, 5]}),
]


def run(output: Path) -> None:
    X, y = load_digits(return_X_y=True)  # Alpaydin and Kaynak, UCI
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

    searches = []
    for model, grid in CANDIDATES:
        search = GridSearchCV(make_pipeline(MinMaxScaler(), model), grid, cv=3).fit(X_train, y_train)
        print(f"{search.best_score_:.3f} by cross-validation: {search.best_estimator_[-1]}")
        searches.append(search)
    best = max(searches, key=lambda search: search.best_score_).best_estimator_
    print(f"{best[-1]} has accuracy {best.score(X_test, y_test):.3f} on held-out rows")

    figure, (left, right) = pyplot.subplots(1, 2, figsize=(12, 5), layout="constrained")
    plot_confusion_matrix(y_test, best.predict(X_test), ax=left).set_title("Held-out digits")
    is_pair = (y == 3) | (y == 8)
    plane = PCA(2).fit_transform(X[is_pair])
    plot_decision_boundary(SVC().fit(plane, y[is_pair]), plane, y[is_pair], ax=right)
    right.set_title("3 against 8, on two principal components")
    figure.savefig(output / "digits.png")
    print(f"Wrote digits.png to {output}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("build/examples"), help="the folder to write to")
    folder = parser.parse_args().output
    folder.mkdir(parents=True, exist_ok=True)
    run(folder)
