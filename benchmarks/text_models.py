"""Raw strings to a model and to predictions, and accuracy at default settings."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import ogive
from benchmarks import data
from benchmarks.harness import PYTHON, Result, best_time, row, timed
from ogive.core.parallel import thread_count

BEST_RECIPES = {
    "imdb": 91.7, "20news": 85.0, "banking77": 91.7, "sst2": 83.0,
    "trec": 89.8, "mr": 78.2, "sms": 98.9, "waimai": 90.3,
}  # fmt: skip
# Five epochs leave fastText far from trained on many classes.
TRAINED_LONGER = {
    "banking77": {"epoch": 25, "lr": 1.0, "dim": 50, "bucket": 200_000},
    "trec": {"epoch": 10, "lr": 1.0},
}


def split(name):
    """Training and test columns. A set with no split tests on every fifth row."""
    if name in ("mr", "sms", "waimai"):
        texts, labels = data.texts(f"{name}.tsv")
        texts, is_test = np.array(texts, object), np.arange(len(labels)) % 5 == 0
        sides = [(list(texts[side]), labels[side]) for side in (~is_test, is_test)]
    else:
        ending = "tsv.gz" if name in ("imdb", "20news") else "tsv"
        sides = [data.texts(f"{name}.{side}.{ending}") for side in ("train", "test")]
    return [{"text": texts, "label": labels} for texts, labels in sides]


def tokenised(texts):
    return [re.sub(r"([^\w\s'])", r" \1 ", text.lower()) for text in texts]


def fasttext_fit(train, **changes):
    """Seconds and the model. Tokenising, shuffling and writing its input are not timed."""
    import fasttext

    pairs = zip(train["label"], tokenised(train["text"]), strict=True)
    lines = [f"__label__{label} {text}\n" for label, text in pairs]
    np.random.default_rng(0).shuffle(lines)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "train.txt")).write_text("".join(lines), "utf-8")
        # 10 dimensions are far faster than its default of 100.
        options = {"dim": 10, "wordNgrams": 2, "epoch": 5, "thread": thread_count(), "verbose": 0}
        options |= changes
        # In a process that has done other work, its training now and then ends in NaN.
        saved = str(path.with_suffix(".bin"))
        code = (
            "import fasttext, time; start = time.perf_counter(); "
            f"model = fasttext.train_supervised({str(path)!r}, **{options}); "
            f"print(time.perf_counter() - start); model.save_model({saved!r})"
        )
        seconds = float(subprocess.check_output([sys.executable, "-c", code]))
        return seconds, fasttext.load_model(saved)


def fasttext_score(train, test, **changes):
    seconds, peer = fasttext_fit(train, **changes)
    guesses = [own[0].removeprefix("__label__") for own in peer.predict(tokenised(test["text"]))[0]]
    return f"{np.mean(guesses == test['label'].astype(str)):.1%} in {seconds:.2f} s"


def predictions(name, model, peer, texts):
    ready = tokenised(texts)
    ours, theirs = best_time(lambda: model.predict(texts)), best_time(lambda: peer.predict(ready))
    return Result(f"{name}, predicting from strings", 2, ours, {"fastText": theirs})


@row("text-fit")
def imdb():
    train, test = split("imdb")
    model, (seconds, peer) = ogive.fit(train, "label"), fasttext_fit(train)
    for work, alpha, target in (("given", model.report.alpha, 3), ("tuned", "auto", 1)):
        ours = best_time(lambda alpha=alpha: ogive.fit(train, "label", alpha=alpha), 2)
        yield Result(f"IMDB, strings to model, penalty {work}", target, ours, {"fastText": seconds})
    yield predictions("IMDB", model, peer, test["text"])


@row("text-sentences")
def sentences():
    train, test = split("sst2")
    model, texts = ogive.fit(train, "label"), test["text"]
    seconds, peer = fasttext_fit(train)
    tuned = best_time(lambda: ogive.fit(train, "label"))
    yield Result("SST-2, strings to model, penalty tuned", 1, tuned, {"fastText": seconds})
    yield predictions("SST-2 model, MR's sentences", model, peer, data.texts("mr.tsv")[0])
    each = best_time(lambda: [model.predict([text]) for text in texts]) / len(texts)
    yield Result("one sentence", 1, each, {"the limit": 100e-6})


@row("text-accuracy")
def accuracy():
    """The tuned default beside one untuned scikit-learn fit of the same features."""
    from sklearn.linear_model import LogisticRegression

    for name, best in BEST_RECIPES.items():
        train, test = split(name)
        model = ogive.fit(train, "label")  # the first fit of each kind compiles
        ours = best_time(lambda train=train: ogive.fit(train, "label"))
        scores = model.evaluate(test)
        X = model.encoder.read(model.read(train))[0].sparse.tocsr()
        theirs = timed(lambda X=X, y=train["label"]: LogisticRegression().fit(X, y))[0]
        note = f"{scores['accuracy']:.1%} right (best recipe: {best}%); "
        note += f"calibration error {scores['calibration_error']:.3f}"
        note += f"; fastText: {fasttext_score(train, test)}"
        if name in TRAINED_LONGER:
            note += f", or with {TRAINED_LONGER[name]} "
            note += fasttext_score(train, test, **TRAINED_LONGER[name])
        target = int(len(model.classes) >= 20)
        yield Result(f"{name}, tuned", target, ours, {"scikit-learn, untuned": theirs}, note=note)


_PIPELINES = {
    "ogive": "import ogive; ogive.fit(data.path(f'text/{name}'), 'label')",
    "scikit-learn": "from sklearn.feature_extraction.text import TfidfVectorizer as V; "
    "from sklearn.linear_model import LogisticRegression as L; "
    "texts, labels = data.texts(name); L().fit(V(ngram_range=(1, 2)).fit_transform(texts), labels)",
}


def peak_and_seconds(code):
    """Megabytes, as Linux counts them, and time of a whole process that starts from the file."""
    start = "from benchmarks import data; name = 'imdb.train.tsv.gz'"
    end = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    command = [PYTHON, "-c", f"{start}; {code}; {end}"]
    seconds, output = timed(lambda: subprocess.check_output(command))
    return int(output) / 1024, seconds


@row("text-memory")
def memory():
    data.path("text/imdb.train.tsv.gz")
    (ours, seconds), (theirs, their_seconds) = map(peak_and_seconds, _PIPELINES.values())
    note = f"peak {ours:.0f} MB against {theirs:.0f} MB (target: under half)"
    return Result("IMDB, whole process", 1, seconds, {"scikit-learn": their_seconds}, note=note)
