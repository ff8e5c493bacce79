import numpy as np
import pandas as pd
import pytest

import ogive
from ogive.cli import main


@pytest.fixture(scope="session")
def shop():
    """A small table with every role, a gap, and targets of each kind."""
    random = np.random.default_rng(0)
    size = 120
    frame = pd.DataFrame(
        {
            "order_id": np.arange(size) + 500,
            "amount": (random.gamma(2, 900, size) + 10).round(2),
            "age": random.integers(18, 80, size).astype(float),
            "city": random.choice(["Zürich", "São Paulo", "Oslo"], size),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 360, size), "D"),
        }
    )
    score = frame.amount / 1500 - frame.age / 40 + (frame.city == "Oslo")
    frame["spend"] = (10 * score + random.normal(size=size)).round(3)
    frame["bought"] = np.where(score + random.logistic(size=size) > 0.3, "yes", "no")
    frame["tier"] = pd.qcut(score + random.normal(size=size), 3, ["a", "b", "c"]).astype(str)
    frame.loc[[3, 40], "age"] = np.nan
    return frame


@pytest.fixture(scope="session")
def orders(shop):
    return shop.drop(columns=["spend", "tier"])


@pytest.fixture(scope="session")
def model(orders):
    return ogive.fit(orders, "bought", alpha=0.02)


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def run(capfd):
    """The command line in this process: (exit code, standard output, standard error)."""

    def run(*arguments):
        return main(list(map(str, arguments))), *capfd.readouterr()

    return run
