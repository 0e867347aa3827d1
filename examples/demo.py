"""Train boosted trees on a real table, and print the time taken and the quality on held-out rows."""

import argparse
import sys
import time
import warnings

import pandas as pd
from sklearn.datasets import load_digits
from sklearn.metrics import accuracy_score, log_loss, r2_score, root_mean_squared_error
from sklearn.model_selection import train_test_split

import fastml
from fastml.ensemble import XGBClassifier, XGBRegressor

MOST_NUMBERED_CLASSES = 20


def load(path: str | None, target: str | None) -> tuple[pd.DataFrame, pd.Series]:
    if path is None:
        print("Data: handwritten digits (Alpaydin and Kaynak, UCI), as shipped with scikit-learn")
        return load_digits(return_X_y=True, as_frame=True)
    table = pd.read_csv(path, low_memory=False)
    if target not in table.columns:
        raise ValueError(f"TARGET must be one of the comma-separated columns {list(table.columns)}. Got {target!r}.")
    labelled = table.dropna(subset=target)
    print(f"Data: {path}, leaving out {len(table) - len(labelled):,} rows with no {target}")
    return labelled.drop(columns=target), labelled[target]


def holds_classes(y: pd.Series) -> bool:
    if pd.api.types.is_numeric_dtype(y):
        return y.nunique() <= MOST_NUMBERED_CLASSES and bool((y % 1 == 0).all())
    if y.nunique() > max(MOST_NUMBERED_CLASSES, len(y) / 20) or pd.to_numeric(y, errors="coerce").nunique() > 20:
        stray = y[pd.to_numeric(y, errors="coerce").isna()].iloc[0]
        raise ValueError(f"{y.name} has {y.nunique():,} values, too many for classes, and {stray!r} is not a number.")
    return True


def run(X: pd.DataFrame, y: pd.Series) -> None:
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    model = XGBClassifier(verbose=True) if holds_classes(y) else XGBRegressor(verbose=True)
    start = time.perf_counter()
    model.fit(X_train, y_train)
    print(f"Fitted {len(X_train):,} rows x {X.shape[1]} columns in {time.perf_counter() - start:.2f} s")

    predicted = model.predict(X_test)
    if isinstance(model, XGBClassifier):
        known = y_test.isin(model.classes_)
        loss = log_loss(y_test[known], model.predict_proba(X_test[known]), labels=model.classes_)
        quality = f"accuracy {accuracy_score(y_test, predicted):.4f}, log loss {loss:.4f}"
    else:
        quality = f"R² {r2_score(y_test, predicted):.4f}, RMSE {root_mean_squared_error(y_test, predicted):.5g}"
    print(f"On {len(X_test):,} held-out rows: {quality}")
    leaders = pd.Series(model.feature_importances_, X.columns).nlargest(5)
    print("Most important:", ", ".join(f"{name} {share:.0%}" for name, share in leaders.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a comma-separated UTF-8 file with a header")
    parser.add_argument("--target", help="the column to predict")
    arguments = parser.parse_args()
    if arguments.target and not arguments.data:
        parser.error("--target needs --data")
    fastml.show_config()
    warnings.filterwarnings("ignore", "Column .* not seen at fit")  # as it should be in held-out rows
    try:
        run(*load(arguments.data, arguments.target))
    except (OSError, ValueError) as error:
        sys.exit(f"Error: {error}")
