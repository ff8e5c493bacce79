"""From a file to a tuned model, as whole processes, beside a scikit-learn script."""

import pickle
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.harness import PYTHON, Result, best_time, row, timed

TABLES = {
    "adult.train": "income",
    "diamonds": "price",
    "california_housing": "median_house_value",
    "bank-additional": "y",
    "winequality-red": "quality",
    "titanic": "Survived",
    "ucla_binary": "admit",
    "endometrial": "HG",
}
LARGE = 20_000  # rows from which the target of 5x holds

SCRIPT = """
import pickle, sys
import numpy as np, pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

X = pd.read_csv(sys.argv[1])
y = X.pop(sys.argv[2])
numbers = make_pipeline(SimpleImputer(), StandardScaler())
columns = make_column_transformer(
    (numbers, make_column_selector(dtype_include="number")),
    (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
)
if y.nunique() > 20:
    learner = RidgeCV(np.logspace(-4, 4, 17))
else:
    learner = LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000)
with open(sys.argv[3], "wb") as file:
    pickle.dump(make_pipeline(columns, learner).fit(X, y), file)
"""

PREDICT = """
import pickle, sys
import pandas as pd

with open(sys.argv[1], "rb") as file:
    model = pickle.load(file)
X = pd.read_csv(sys.argv[2])
out = pd.DataFrame(model.predict_proba(X)) if hasattr(model, "classes_") else pd.DataFrame()
out.assign(prediction=model.predict(X)).to_csv(sys.argv[3], index=False)
"""


def python(*arguments):
    return lambda: subprocess.run([PYTHON, *map(str, arguments)], check=True, capture_output=True)


def held_loss(model, rows, target):
    from sklearn import metrics

    if rows[target].nunique() > 20:
        return metrics.mean_squared_error(rows[target], model.predict(rows))
    classes = model.classes_ if hasattr(model, "classes_") else model.classes
    return metrics.log_loss(rows[target], model.predict_proba(rows), labels=classes)


def table(name, target):
    """Every fifth row is held out for the test loss."""
    import pandas as pd

    import ogive

    rows = pd.read_csv(data.path(f"tables/{name}.csv"), sep=None, engine="python")
    held = np.arange(len(rows)) % 5 == data.SEED % 5
    with tempfile.TemporaryDirectory() as folder:
        train, ours, theirs = (Path(folder, file) for file in ("train.csv", "ours", "theirs"))
        rows[~held].to_csv(train, index=False)
        seconds = best_time(python("-m", "ogive", "fit", train, "-t", target, "-o", ours), 2)
        peer = timed(python("-c", SCRIPT, train, target, theirs))[0]
        if is_large := len(rows) >= LARGE:
            out = Path(folder, "out.csv")
            own = best_time(python("-m", "ogive", "predict", ours, train, "-o", out), 1)
            other = timed(python("-c", PREDICT, theirs, train, out))[0]
        models = ogive.load(ours), pickle.loads(theirs.read_bytes())
    losses = timed(lambda: [held_loss(model, rows[held], target) for model in models])[1]
    note = "test loss {:.5g} against {:.5g}".format(*losses)
    goal = 5 if is_large else 1
    yield Result(f"{name}: file to tuned model", goal, seconds, {"scikit-learn": peer}, note=note)
    if is_large:
        yield Result(f"{name}: file to predictions", 2, own, {"scikit-learn": other})


for name, target in TABLES.items():
    row(f"table-{name}")(lambda name=name, target=target: table(name, target))


@row("start-up")
def start_up():
    """These race a budget, not a peer."""
    X, y = data.classification(1000, 10)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        header = ",".join([*"abcdefghij", "y"])
        np.savetxt(path, np.c_[X, y], "%.6g", ",", header=header, comments="")
        for work, budget, arguments in [
            ("import ogive", 0.2, ["-c", "import ogive"]),
            ("ogive --help", 0.2, ["-m", "ogive", "--help"]),
            (
                "ogive fit, 1,000 rows",
                1,
                ["-m", "ogive", "fit", path, "-t", "y", "-o", f"{path}.m"],
            ),
        ]:
            yield Result(work, 1, best_time(python(*arguments), 3 * budget), {"the budget": budget})
