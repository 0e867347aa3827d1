"""Find a rare class in a raw table: compare remedies, tune the threshold, and save the model."""

import argparse
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from matplotlib import pyplot
from sklearn.model_selection import train_test_split

from fastml.ensemble import XGBClassifier
from fastml.imbalance import RandomUnderSampler, ResampledClassifier, ThresholdClassifier
from fastml.metrics import classification_report, f1_score
from fastml.plot import plot_confusion_matrix, plot_importances, plot_precision_recall_curve


def generated_payments(n_rows: int = 12_000) -> tuple[pd.DataFrame, pd.Series]:
    """Made-up payments with text, dates and gaps, of which a few in a hundred are frauds."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "amount ($)": random.lognormal(4, 1, n_rows).round(2),
            "channel": random.choice(["shop", "web", "phone"], n_rows, p=[0.6, 0.3, 0.1]),
            "opened": pd.Timestamp("2024-01-01") - pd.to_timedelta(random.integers(0, 1500, n_rows), "D"),
            "km from home": np.where(random.random(n_rows) < 0.1, np.nan, random.exponential(30, n_rows)),
            "card": random.choice(["debit", "credit", None], n_rows),
        }
    )
    risk = 1.5 * np.log(X["amount ($)"]) + 2.5 * (X["channel"] == "web") + 3 * (X["opened"] > "2023-08-01")
    risk += X["km from home"].fillna(70) / 35 + random.logistic(size=n_rows)
    return X, pd.Series(np.where(risk > 13.5, "fraud", "fine"))


def run(X: pd.DataFrame, y: pd.Series, output: Path) -> None:
    rare = y.value_counts().idxmin()
    is_rare = (y == rare).to_numpy()
    print(f"{is_rare.sum():,} of {len(y):,} rows are {rare}. The models predict True for those.")
    X_train, X_test, y_train, y_test = train_test_split(X, is_rare, stratify=is_rare, random_state=0)

    booster = XGBClassifier(max_depth=3, learning_rate=0.1)
    undersampled = ResampledClassifier(booster, RandomUnderSampler(random_state=0))
    tuned = ThresholdClassifier(booster, scoring="f1", cv=5)  # sees only the training rows
    for name, model in {"plain": booster, "undersampled": undersampled, "tuned threshold": tuned}.items():
        print(f"{name:>16}: F1 {f1_score(y_test, model.fit(X_train, y_train).predict(X_test)):.3f}")

    joblib.dump(tuned, output / "model.joblib")
    predicted = joblib.load(output / "model.joblib").predict(X_test)
    print(f"\nThe saved model, with threshold {tuned.threshold_:.3f}, on held-out rows:")
    print(classification_report(y_test, predicted))

    figure, (left, middle, right) = pyplot.subplots(1, 3, figsize=(13, 4), layout="constrained")
    plot_precision_recall_curve(y_test, booster.predict_proba(X_test), name="plain", ax=left)
    plot_precision_recall_curve(y_test, undersampled.predict_proba(X_test), name="undersampled", ax=left)
    plot_confusion_matrix(y_test, predicted, display_labels=["other", rare], ax=middle)
    plot_importances(booster, top=12, ax=right)
    figure.savefig(output / "imbalanced_table.png")
    print(f"Wrote model.joblib and imbalanced_table.png to {output}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a comma-separated file with a header; by default, made-up payments")
    parser.add_argument("--target", help="the column whose rarest value is to be found")
    parser.add_argument("--output", type=Path, default=Path("build/examples"), help="the folder to write to")
    arguments = parser.parse_args()
    if (arguments.data is None) != (arguments.target is None):
        parser.error("--data and --target go together")
    if arguments.data is None:
        X, y = generated_payments()
    else:
        X = pd.read_csv(arguments.data, low_memory=False)
        if arguments.target not in X.columns:
            parser.error(f"--target must be one of {list(X.columns)}")
        X = X.dropna(subset=arguments.target)
        y = X.pop(arguments.target)
    arguments.output.mkdir(parents=True, exist_ok=True)
    run(X, y, arguments.output)
