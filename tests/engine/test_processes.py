"""Threads, forks, interrupts and where kernels are cached."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import oracle
import pytest
from threadpoolctl import threadpool_info

import ogive
from ogive.core import parallel

PROBLEMS = {
    "tall": lambda: (ogive.LogisticRegression, *oracle.sample(200_000, 25)),
    "softmax": lambda: (ogive.LogisticRegression, *oracle.sample(8000, 100, 8)),
    "words": lambda: (ogive.LogisticRegression, *oracle.words(20_000, 200_000)),
    "wide": lambda: (ogive.LogisticRegression, *oracle.sample(100, 4000)),
    "squares": lambda: (ogive.LinearRegression, *oracle.sample(100_000, 25)),
}


def fit(name="tall", n_jobs=2):
    estimator, X, y = PROBLEMS[name]()
    return estimator(n_jobs=n_jobs).fit(X, y).coef_


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_thread_count_changes_no_bit(name):
    np.testing.assert_array_equal(fit(name, 1), fit(name, 5))


def test_fits_in_several_threads_leave_blas_as_it_was():
    expected = fit()
    before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        for coef in pool.map(fit, ["tall"] * 4):
            np.testing.assert_array_equal(coef, expected)
    assert [library["num_threads"] for library in threadpool_info()] == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_after_fork():
    expected = fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fit).get(120), expected)


def test_under_joblib():
    estimator, X, y = PROBLEMS["tall"]()
    expected = estimator().fit(X, y).coef_
    for model in joblib.Parallel(2)(joblib.delayed(estimator().fit)(X, y) for _ in range(2)):
        np.testing.assert_array_equal(model.coef_, expected)


def test_an_interrupt_starts_no_further_task():
    started = []

    def task(item):
        started.append(item)
        if item == 3:
            raise KeyboardInterrupt

    with parallel.threads(1), pytest.raises(KeyboardInterrupt):
        parallel.map_ordered(task, range(100))
    assert started == [0, 1, 2, 3]


def run(code, **environment):
    command = [sys.executable, "-c", code]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_stops_a_fit_and_the_next_one_works():
    code = """
import os, signal, numpy as np, ogive
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(100_000, 20))
y = X[:, 0] + np.sin(np.arange(100_000)) > 0
try:
    ogive.LogisticRegression(callback=lambda *_: os.kill(os.getpid(), signal.SIGINT)).fit(X, y)
except KeyboardInterrupt:
    print(ogive.LogisticRegression().fit(X, y).report_.converged)
"""
    assert run(code) == "True"


def test_importing_loads_nothing_heavy():
    assert (
        run("import ogive, sys; print({'numba', 'sklearn', 'numpy'} & set(sys.modules))") == "set()"
    )


def test_with_nowhere_to_cache(tmp_path):
    package = tmp_path / "ogive"
    shutil.copytree(Path(ogive.__file__).parent, package, ignore=shutil.ignore_patterns("__py*"))
    (package / "kernels/__pycache__").touch()  # a file in its place stops even root
    blocked = str(package / "py.typed")
    code = """
import numpy as np, ogive
from ogive.core.loss import probabilities
print(ogive.__file__, probabilities(np.zeros((1, 1)))[0, 0])
"""
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    assert run(code, PYTHONPATH=str(tmp_path), **homes) == f"{package / '__init__.py'} 0.5"
    assert not list(tmp_path.rglob("*.nbi"))


def test_cached_kernels_load_without_numbas_array_library():
    code = (
        "import sys, ogive; ogive.fit({'x': [1.5, 2, 4, 3] * 9, 'y': [0, 1, 1, 0] * 9}, 'y');"
        "print('numba.np.arrayobj' in sys.modules)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", code], text=True) for _ in range(2)]
    assert runs[1] == "False\n"


def test_a_thread_limit_is_read_once():
    """A Dask cluster sets the variable to 1 in the process that starts it."""
    script = (
        "import os; from ogive.core.parallel import thread_count; "
        "os.environ['OMP_NUM_THREADS'] = '1'; print(thread_count())"
    )
    environment = os.environ | {"OMP_NUM_THREADS": "3"}
    assert int(subprocess.check_output([sys.executable, "-c", script], env=environment)) == 3
