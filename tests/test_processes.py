"""Imports, forks, interrupts and thread limits. Each needs a process of its own."""

import os
import shutil
from pathlib import Path

import joblib
import pytest
from threadpoolctl import threadpool_limits

import fastml
from fastml import _native
from fastml._base.threads import count_threads


def test_importing_fastml_loads_nothing_else(run_python):
    assert run_python("import sys, fastml; print({'numpy', 'sklearn', 'fastml._native'} & set(sys.modules))") == "set()"


def test_an_unbuilt_checkout_says_how_to_build(run_python, tmp_path):
    shutil.copytree(Path(fastml.__file__).parent, tmp_path / "fastml", ignore=shutil.ignore_patterns("*.so"))
    env = os.environ | {"PYTHONPATH": str(tmp_path)}  # under `make sanitize` it names the checked build
    assert "make build" in run_python("import fastml.ensemble", cwd=tmp_path, env=env, check=False)


@pytest.mark.native
def test_the_chosen_level_is_the_one_loaded(capsys):
    from fastml._native.trees import histograms

    assert _native.level == (os.environ.get("FASTML_SIMD") or _native.levels[-1])
    assert Path(histograms.__file__).parent.parent.name == _native.level
    fastml.show_config()
    shown = capsys.readouterr().out
    assert all(word in shown for word in (_native.level, "threads", "numpy", fastml.__version__))


def test_an_unavailable_level_is_refused(run_python):
    error = run_python("import fastml.ensemble", env=os.environ | {"FASTML_SIMD": "avx9000"}, check=False)
    assert "FASTML_SIMD='avx9000' is not available" in error


def test_thread_limits():
    everything, cores = count_threads(None), joblib.cpu_count()
    assert (count_threads(-1), count_threads(-2), count_threads(7)) == (
        everything,
        max(1, everything - 1),
        min(7, cores),
    )
    with threadpool_limits(1):
        assert (count_threads(None), count_threads(3)) == (1, min(3, cores))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no CPU affinity")
@pytest.mark.parametrize(
    "limit",
    [
        "os.environ['OMP_NUM_THREADS'] = '1'",
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])",
        "import joblib; joblib.cpu_count = lambda: 1  # as under a container's quota",
    ],
)
def test_the_process_limits_are_respected(run_python, limit):
    script = f"import os\n{limit}\nfrom fastml._base.threads import count_threads\nprint(count_threads(None))"
    assert run_python(script) == "1"


def test_joblib_workers_share_the_cores(run_python):
    script = """
        import joblib
        from fastml._base.threads import count_threads
        print(max(joblib.Parallel(2)(joblib.delayed(count_threads)(None) for _ in range(2))))
    """
    assert int(run_python(script)) <= max(1, count_threads(None) // 2)


def test_every_estimator_fits_in_a_forked_child(run_python):
    script = """
        import os, numpy as np
        from tests.discovery import make, output, problem, predicting_classes, rows_for_threads

        def fit_all():
            models = [make(cls, n_jobs=2, n_estimators=2) for cls in predicting_classes()]
            problems = [problem(model, n_rows=rows_for_threads(model)) for model in models]
            return [output(model.fit(X, y), X) for model, (X, y) in zip(models, problems)]

        expected = fit_all()
        if os.fork() == 0:
            os._exit(not all(map(np.array_equal, fit_all(), expected)))
        print(os.wait()[1])
    """
    assert run_python(script) == "0"


def test_ctrl_c_stops_a_fit_that_would_run_for_hours(run_python):
    script = """
        import os, signal, threading
        from tests.discovery import make, problem, predicting_classes

        for cls in predicting_classes():
            model = make(cls, n_estimators=100_000)
            if "n_estimators" in model.get_params():
                X, y = problem(model, n_rows=200_000)
                threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
                try:
                    model.fit(X, y)
                except KeyboardInterrupt:
                    print("half-fitted" if hasattr(model, "n_features_in_") else "stopped")
    """
    assert set(run_python(script).split()) == {"stopped"}


def test_ctrl_c_stops_work_that_grows_with_the_square_of_the_rows(run_python):
    script = """
        import os, signal, threading, numpy as np
        from fastml import cluster, manifold, svm

        X = np.random.default_rng(0).normal(size=(400_000, 40))
        linkages = [cluster.AgglomerativeClustering(linkage=method) for method in ("ward", "single")]
        for model in [svm.SVC(), svm.SVR(), cluster.KMeans(9999), cluster.DBSCAN(7), manifold.TSNE(), *linkages]:
            threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                model.fit(X, np.arange(len(X)) % 5)
            except KeyboardInterrupt:
                print("half-fitted" if hasattr(model, "n_features_in_") else "stopped")
    """
    assert run_python(script).split() == ["stopped"] * 7


@pytest.mark.parametrize("order", [1, -1])
def test_beside_other_openmp_libraries(run_python, order):
    classes = ["fastml.ensemble.XGBRegressor", "xgboost.XGBRegressor", "lightgbm.LGBMRegressor"]
    script = f"""
        import pydoc, numpy as np
        X = np.random.default_rng(0).random((20_000, 4))
        for name in {[*classes, "sklearn.ensemble.HistGradientBoostingRegressor"][::order] * 2}:
            assert pydoc.locate(name)().fit(X, X[:, 0]).score(X, X[:, 0]) > 0.99
        print("all fitted")
    """
    assert run_python(script).endswith("all fitted")
