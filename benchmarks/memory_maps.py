"""Fits on a memory-mapped file four times the size of a cap on the process's private memory. Needs Linux.

python -m benchmarks.memory_maps [--gigabytes 4] [--dtype float64] [--order C] [--weighted] [MODEL ...]
"""

import argparse
import multiprocessing
import re
import resource
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from fastml.cluster import KMeans
from fastml.decomposition import PCA
from fastml.ensemble import XGBClassifier
from fastml.linear_model import LinearRegression, LogisticRegression
from fastml.preprocessing import MinMaxScaler, StandardScaler

ROW_BYTES, BLOCK_ROWS = 2048, 10_000
MODELS = {
    type(model).__name__: model
    for model in (
        StandardScaler(),
        MinMaxScaler(),
        LinearRegression(),
        LogisticRegression(),
        PCA(10),
        KMeans(8, random_state=0),
        XGBClassifier(n_estimators=10),
    )
}


def write_table(folder: Path, n_rows: int, dtype: str, order: str) -> None:
    """Eight overlapping blobs, and labels that depend on the first columns."""
    random, width = np.random.default_rng(0), ROW_BYTES // np.dtype(dtype).itemsize
    X = np.lib.format.open_memmap(folder / "X.npy", "w+", dtype, (n_rows, width), fortran_order=order == "F")
    centres = 30 * random.random((8, width), np.float32)
    for first in range(0, n_rows, BLOCK_ROWS):
        block = X[first : first + BLOCK_ROWS]
        block[:] = centres[random.integers(8, size=len(block))] + 70 * random.random(block.shape, np.float32)
    X.flush()
    np.save(folder / "y.npy", X[:, :4].sum(axis=1) + random.normal(0, 20, n_rows) > 200)


def private_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(name: str, folder: Path, cap: int, is_weighted: bool) -> str:
    """RLIMIT_DATA counts private writable memory, used or only reserved, and not a read-only map of a file."""
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    X, y = np.load(folder / "X.npy", mmap_mode="r"), np.load(folder / "y.npy")
    weights = {"sample_weight": np.arange(len(y)) % 4.0} if is_weighted and name not in ("PCA", "MinMaxScaler") else {}
    readings = [private_bytes("VmData")]

    def watch() -> None:
        while True:
            readings.append(private_bytes("VmData"))
            time.sleep(0.002)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    try:
        MODELS[name].fit(X, y, **weights)
    except MemoryError:
        return f"| {name} | over the cap | | |"
    peak = max(readings)
    return f"| {name} | {time.perf_counter() - start:.1f} | {peak / 1e6:,.0f} | {(peak - readings[0]) / 1e6:,.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--dtype", default="float64")
    parser.add_argument("--order", choices="CF", default="C")
    parser.add_argument("--weighted", action="store_true", help="with a quarter of the weights zero")
    options = parser.parse_args()
    size = int(options.gigabytes * 1e9)
    print(f"{size // ROW_BYTES:,} rows in {size / 1e6:,.0f} MB, under a cap of {size / 4e6:,.0f} MB\n")
    print("| Model | Seconds | Peak private MB | Of which the fit's |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        write_table(Path(folder), size // ROW_BYTES, options.dtype, options.order)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            for name in options.models:
                print(pool.submit(measure, name, Path(folder), size // 4, options.weighted).result(), flush=True)


if __name__ == "__main__":
    main()
