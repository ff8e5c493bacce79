from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def sample_path():
    return Path(__file__).with_name("sample.csv")


@pytest.fixture(scope="session")
def gappy(sample_path):
    """Synthetic rows with a response of every kind. Three are incomplete."""
    return pd.read_csv(sample_path)


@pytest.fixture(scope="session")
def sample(gappy):
    return gappy.dropna()
