"""Data larger than memory, and data on a cluster. OGIVE_SHARE=0.1 makes the files a tenth."""

import json
import logging
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import ogive
from benchmarks import data
from benchmarks.engine import log_objective
from benchmarks.harness import GAP, PYTHON, Result, best_time, passes_floor, race, row, timed

SHARE = float(os.environ.get("OGIVE_SHARE", 1))
COLUMNS, CHUNK = 40, 100_000

# A small process of its own starts the command, since a child inherits its parent's peak.
MEASURED = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak * (1 if sys.platform == "darwin" else 1024))
"""
TABLE_EPOCH = f"""
import sys, pandas, pyarrow.parquet, scipy.sparse
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import OneHotEncoder

path, model, coder = sys.argv[1], SGDClassifier(loss="log_loss", alpha=1e-6), None
if path.endswith("parquet"):
    chunks = (b.to_pandas() for b in pyarrow.parquet.ParquetFile(path).iter_batches({CHUNK}))
else:
    chunks = pandas.read_csv(path, chunksize={CHUNK})
for chunk in chunks:
    y, labels = chunk.pop("y"), chunk.filter(regex="^c")
    X = chunk.filter(regex="^x").to_numpy()
    if labels.shape[1]:
        coder = coder or OneHotEncoder(handle_unknown="ignore").fit(labels)
        X = scipy.sparse.hstack([X, coder.transform(labels)], "csr")
    model.partial_fit(X, y, classes=[0, 1])
"""
PREDICTION = f"""
import sys, numpy, pandas
from sklearn.linear_model import LogisticRegression

model = LogisticRegression()
model.coef_, model.intercept_, model.classes_ = numpy.ones((1, {COLUMNS})), 0.0, numpy.arange(2)
with open(sys.argv[2], "w") as file:
    for chunk in pandas.read_csv(sys.argv[1], chunksize={CHUNK}):
        shares = model.predict_proba(chunk.drop(columns="y").to_numpy())
        pandas.DataFrame(shares).to_csv(file, header=False, index=False)
"""
TEXT_EPOCH = """
import sys, pandas
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier

model, words = SGDClassifier(loss="log_loss", alpha=1e-6), HashingVectorizer(ngram_range=(1, 2))
for chunk in pandas.read_csv(sys.argv[1], chunksize=10_000):
    model.partial_fit(words.transform(chunk["text"]), chunk["y"], classes=[0, 1])
"""


def measured(*arguments):
    """The seconds, peak bytes and other lines of output of a Python process."""
    command = [PYTHON, "-c", MEASURED, *map(str, arguments)]
    seconds, run = timed(
        lambda: subprocess.run(command, check=True, capture_output=True, text=True)
    )
    *lines, peak = run.stdout.splitlines()
    return seconds, int(peak), lines


def fit_within_budget(path, *more):
    """Seconds, peak bytes, and what the command reports."""
    flags = ["--target", "y", "--alpha", "1e-6", "--memory", "1GB", "--json", *more]
    seconds, peak, lines = measured("-m", "ogive", "fit", path, *flags)
    return seconds, peak, json.loads(lines[0])


def write_csv(path, size, chunk, decimals=None):
    import polars

    with open(path, "wb") as file:
        while file.tell() < size:
            polars.DataFrame(chunk()).write_csv(
                file, include_header=not file.tell(), float_precision=decimals
            )
        os.fsync(file.fileno())


def write_table(path, size, decimals, columns=COLUMNS, levels=()):
    import polars

    random = np.random.default_rng(data.SEED)
    weights = random.standard_normal(columns) / 4
    effects = [random.standard_normal(count) / 2 for count in levels]

    def chunk():
        X = random.standard_normal((columns, CHUNK))
        X[1:] += 0.5 * X[:-1]
        table, scores = {f"x{j}": column for j, column in enumerate(X)}, weights @ X
        for j, own in enumerate(effects):
            codes = random.zipf(1.3, CHUNK) % len(own)
            table[f"c{j}"] = polars.Series([f"level{k}" for k in range(len(own))]).gather(codes)
            scores += own[codes]
        return table | {"y": (scores + random.logistic(size=CHUNK) > 0).astype(int)}

    write_csv(path, size, chunk, decimals)


def write_text(path, size):
    """Reviews pieced together from runs of real words. The joins bring ever new bigrams."""
    import polars

    documents, labels = data.texts("imdb.train.tsv.gz")
    random, pools = np.random.default_rng(data.SEED), []
    for label in np.unique(labels):
        words = " ".join(
            d for d, own in zip(documents, labels, strict=True) if own == label
        ).split()
        pools.append([" ".join(words[k : k + 8]) for k in range(0, len(words), 8)][:300_000])
    runs = polars.Series(pools[0] + pools[1])

    def chunk():
        y = random.integers(2, size=20_000)
        sides = y.repeat(25) ^ (random.random(25 * len(y)) < 0.3)
        picks = runs.gather(sides * len(pools[0]) + random.integers(len(pools[0]), size=len(sides)))
        return {"text": picks.reshape((len(y), 25)).arr.join(" "), "y": y}

    write_csv(path, size, chunk)


def against_an_epoch(path, work, target=2, note=""):
    seconds, peak, report = fit_within_budget(path)
    assert report["converged"]
    peer = {"scikit-learn, one epoch of partial_fit": measured("-c", TABLE_EPOCH, path)[0]}
    note = f"{report['passes']:.1f} passes, peak {peak / 1e6:.0f} MB{note}"
    return Result(f"{work} to the optimum, in 1 GB of memory", target, seconds, peer, note=note)


@row("scale-disk")
def from_disk():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        write_table(path, 4e8 * SHARE, 6)
        tenth = min(fit_within_budget(path)[:2] for _ in range(2))  # the first may compile
        write_table(path, 4e9 * SHARE, 6)
        note = f"; a tenth of the rows: {tenth[0]:.2f} s, {tenth[1] / 1e6:.0f} MB"
        return against_an_epoch(path, f"{4 * SHARE:g} GB of CSV (6 decimals)", note=note)


@row("scale-kinds")
def other_files():
    """They are small enough to be quick, and too large to be held in the budget."""
    import polars

    with tempfile.TemporaryDirectory() as folder:
        path, packed, model, out = (Path(folder, n) for n in ("a.csv", "a.parquet", "m", "b.csv"))
        write_table(path, 4e8, 4, 8, (3, 12, 50, 300))
        fit_within_budget(path)  # it may compile
        yield against_an_epoch(path, "400 MB of CSV (8 numbers, 4 categories)")
        write_table(path, 8e8, None)
        yield against_an_epoch(path, "800 MB of CSV (all digits)")
        polars.scan_csv(path).sink_parquet(packed)
        fit_within_budget(packed, "-o", model)
        yield against_an_epoch(packed, "the same rows as Parquet", 1)
        seconds, peak, _ = measured(
            "-m", "ogive", "predict", model, path, "-o", out, "--memory", "1GB"
        )
        peer = {"pandas and scikit-learn, in chunks": measured("-c", PREDICTION, path, out)[0]}
        work, note = "predictions for that CSV, in 1 GB of memory", f"peak {peak / 1e6:.0f} MB"
        yield Result(work, 2, seconds, peer, note=note)


@row("scale-text")
def text_from_disk():
    """The peer's time grows with the file, so it is taken on a fiftieth and multiplied."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        write_text(path, 2e7)
        rate = (measured("-c", TEXT_EPOCH, path)[0] - 1) / path.stat().st_size  # less its imports
        write_text(path, 1e9 * SHARE)
        seconds, peak, report = fit_within_budget(path)
        peer = {"scikit-learn, one hashed epoch (projected)": rate * path.stat().st_size}
    assert report["converged"]
    note = f"{report['passes']:.1f} passes, peak {peak / 1e6:.0f} MB"
    return Result(
        f"{SHARE:g} GB of text to the optimum, in 1 GB of memory", 1, seconds, peer, note=note
    )


@row("scale-cluster")
def on_two_workers():
    import dask.array as da
    from dask_ml.linear_model import LogisticRegression
    from distributed import LocalCluster, wait

    X, y = data.classification(2_000_000, COLUMNS)
    C = 1e6  # dask-ml's Newton takes no penalty
    optimum = log_objective(ogive.LogisticRegression(C=C, tol=1e-7).fit(X, y), X, y, C)
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.ERROR,
    }
    with (
        LocalCluster(2, threads_per_worker=1, **options) as cluster,
        cluster.get_client() as client,
    ):

        def loaded(array):
            halves = np.array_split(array, 2)
            places = zip(halves, sorted(client.nthreads()), strict=True)
            futures = [client.scatter(half, workers=[worker]) for half, worker in places]
            pieces = zip(futures, halves, strict=True)
            whole = da.concatenate([da.from_delayed(f, h.shape, h.dtype) for f, h in pieces])
            wait(whole := whole.persist())
            return whole

        rows, labels = loaded(X), loaded(y)

        def peer(solver):
            return lambda tol: LogisticRegression(solver=solver, C=C, tol=tol * 10).fit(
                rows, labels
            )

        def excess(model):
            return log_objective(model, X, y, C) / optimum - 1

        ours = ogive.LogisticRegression(C=C)
        assert excess(ours.fit(rows, labels)) <= GAP
        seconds = best_time(lambda: ours.fit(rows, labels), 2)
        peers = race({"dask-ml newton": peer("newton")}, excess)  # its lbfgs fails on SciPy 1.18
    floor = passes_floor(X, ours.report_.passes)
    return Result("logistic on 2 workers (2M x 40, rows loaded)", 5, seconds, peers, floor)
