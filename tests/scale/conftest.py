import logging
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def workers():
    """Two worker processes on loopback."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
    ) as cluster:  # fmt: skip
        yield cluster


@pytest.fixture
def client(workers):
    with workers.get_client() as connection:
        yield connection


@pytest.fixture
def on_disk(monkeypatch):
    """Inside `with on_disk():`, nothing fits in memory and a batch is a few hundred rows."""
    from ogive.read import plain
    from ogive.sources import tables

    @contextmanager
    def scarce(batch=2e5):
        with monkeypatch.context() as patch:
            patch.setattr(tables, "fits", lambda _: False)
            patch.setattr(tables, "available_bytes", lambda: 1)
            patch.setattr(tables, "_LEAST_BATCH", batch)
            patch.setattr(tables, "_GOOD_BATCH", -1)  # with no room, that gives every thread
            patch.setattr(tables, "_HEAD_ROWS", 300)
            patch.setattr(plain, "_FOOT_BYTES", 2000)
            yield

    return scarce


def pytest_generate_tests(metafunc):
    """A test of `in_parts` runs on disk and on a cluster, unless it chooses its own `place`."""
    marks = metafunc.definition.iter_markers("parametrize")
    if "place" in metafunc.fixturenames and not any("place" in mark.args[0] for mark in marks):
        metafunc.parametrize("place", ["disk", "cluster"])


@pytest.fixture
def in_parts(place, request, on_disk, tmp_path):
    """`with in_parts(frame) as data` gives the frame as a streamed CSV file, or as partitions."""

    @contextmanager
    def parts(frame):
        if place == "disk":
            frame.to_csv(path := tmp_path / "rows.csv", index=False)
            with on_disk():
                yield path
        else:
            import dask.dataframe as dd

            request.getfixturevalue("client")
            cuts = [0, 0, 1, *np.linspace(40, len(frame), 3, dtype=int)]
            pieces = [frame[start:end] for start, end in pairwise(cuts)]
            yield dd.from_map(pd.DataFrame.copy, pieces, meta=frame[:0])

    return parts


@pytest.fixture(scope="session")
def mixed():
    """Every kind of column but text, sorted by class, with a level and a class only at the end."""
    random, n = np.random.default_rng(0), 3000
    frame = pd.DataFrame(
        {
            "size": random.normal(50, 10, n),
            "gappy": np.where(random.random(n) < 0.1, np.nan, random.normal(size=n)),
            "colour": random.choice(["red", "green", "blue"], n),
            "day": (np.datetime64("2020-01-01") + random.integers(0, 700, n)).astype(str),
            "user": [f"u{k}" for k in random.integers(0, 40, n)],
            "w": random.integers(0, 4, n),
            "base": random.normal(size=n) / 3,
        }
    )
    score = (frame["size"] - 50) / 10 + (frame.colour == "red") - frame.gappy.fillna(1)
    frame["amount"] = score + frame.base + random.normal(size=n)
    frame["yes"] = (score + random.logistic(size=n) > 0).astype(int)
    frame["share"] = 1 / (1 + np.exp(-frame.amount))
    frame["kind"] = np.array(["a", "b", "c"])[np.digitize(score + random.logistic(size=n), [-1, 1])]
    frame = frame.sort_values(["yes", "kind"], ignore_index=True)
    frame.loc[n - 60 :, "colour"] = random.choice(["red", "mauve"], 60)
    frame.loc[n - 200 :: 9, "kind"] = "rare"
    frame.loc[5::97, ["amount", "share", "kind"]] = None
    return frame.round({"size": 2, "gappy": 3})  # these are packed on disk
