"""X as the estimators take it: an array, a sparse matrix, or a frame with categorical columns."""

import warnings
from typing import Any

import numpy as np

from ogive.core.design import Design
from ogive.core.device import is_on_device
from ogive.core.storage import float_type
from ogive.core.validate import as_design, as_factors, check_not_empty, is_sparse
from ogive.errors import InputError, OgiveWarning

Categories = dict[int, np.ndarray]
"""The levels of each categorical column, by its place in the frame."""


def as_frame(X: Any) -> Any:
    """A narwhals frame, or None if X is no frame."""
    if isinstance(X, np.ndarray | list) or is_sparse(X) or is_on_device(X):
        return None
    import narwhals

    frame = narwhals.from_native(X, eager_only=True, pass_through=True)
    return frame if isinstance(frame, narwhals.DataFrame) else None


def training_design(X: Any) -> tuple[Design, dict[str, Any]]:
    """The design, and what to remember of X once the fit has succeeded."""
    if (frame := as_frame(X)) is None:
        design = as_design(X)
        return design, {"n_features_in_": design.n_columns}
    learned = describe(frame)
    return frame_design(frame, learned.get("categories_", {}), fitting=True), learned


def describe(X: Any) -> dict[str, Any]:
    """What to remember of a frame or a matrix."""
    learned: dict[str, Any] = {"n_features_in_": X.shape[1]}
    if (frame := as_frame(X)) is not None:
        if all(isinstance(name, str) for name in frame.columns):
            learned["feature_names_in_"] = np.array(frame.columns, object)
        if categories := find_categories(frame):
            learned["categories_"] = categories
    return learned


def design_of(X: Any, categories: Categories) -> Design:
    """Of some training rows, given the levels of them all."""
    frame = as_frame(X)
    return as_design(X) if frame is None else frame_design(frame, categories, fitting=True)


def design_factors(value: Any, learned: dict[str, Any]) -> np.ndarray | None:
    """`penalty_factors` in the design's order. A category's levels share its factor."""
    width, categories = learned["n_features_in_"], learned.get("categories_")
    factors = as_factors(value, width)
    if factors is None or not categories:
        return factors
    counts = [len(categories[place]) if place in categories else 1 for place in range(width)]
    return factors.repeat(counts)[coefficient_order(width, categories).argsort()]


def find_categories(frame: Any) -> Categories:
    """The sorted levels that occur in each column of a categorical type."""
    import narwhals

    return {
        place: np.sort(np.array(frame[:, place].unique().drop_nulls().to_list(), object))
        for place, dtype in enumerate(frame.schema.dtypes())
        if dtype in (narwhals.Categorical, narwhals.Enum)
    }


def frame_design(frame: Any, categories: Categories, *, fitting: bool) -> Design:
    """Numbers first, then the codes of each categorical column."""
    check_not_empty(frame.shape, "X")
    if not categories and frame.implementation.is_pandas_like():
        native = frame.to_native()
        if hasattr(native, "sparse"):
            return as_design(native.sparse.to_coo(), fitting=fitting)
    numbers = [place for place in range(frame.shape[1]) if place not in categories]
    dense = _numbers(frame[:, numbers] if categories else frame) if numbers else None
    if categories and dense is not None and not np.isfinite(dense).all():
        row, column = np.argwhere(~np.isfinite(dense))[0]
        what, name = (
            "NaN" if np.isnan(dense[row, column]) else "infinity",
            frame.columns[numbers[column]],
        )
        raise InputError(f"X contains {what} at row {row}, column {name!r}")
    codes = np.empty((len(frame), len(categories)), np.int32, order="F")
    for factor, (place, levels) in enumerate(categories.items()):
        codes[:, factor] = _codes(frame[:, place], levels)
    return Design.of(dense, codes=codes, levels=[len(levels) for levels in categories.values()])


def _numbers(frame: Any) -> np.ndarray:
    import narwhals

    if frame.implementation.is_pandas():
        dtypes = set((native := frame.to_native()).dtypes)
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            # Left to itself, pandas makes objects of numbers that stand beside booleans.
            return native.to_numpy(float_type(np.result_type(*dtypes)))
    elif all(dtype.is_float() or dtype.is_integer() for dtype in frame.schema.dtypes()):
        return frame.to_numpy()
    matrix = np.empty(frame.shape, order="F")
    for place, column in enumerate(frame.iter_columns()):
        try:
            if column.dtype.is_temporal():
                raise TypeError(column.dtype)
            matrix[:, place] = column.cast(narwhals.Float64).to_numpy()
        except (ValueError, TypeError) as error:
            raise InputError(
                f"column {column.name!r} of X must be numeric or of a categorical type: {error}"
            ) from error
    return matrix


def _codes(column: Any, levels: np.ndarray) -> np.ndarray:
    """Each row's place among the levels. A missing or unseen level is -1, and adds nothing."""
    import pandas

    native = column.to_native()
    own = pandas.Categorical(native if isinstance(native, pandas.Series) else column.to_pandas())
    places = np.append(pandas.Index(levels).get_indexer(own.categories), -1).astype(np.int32)
    codes = places[own.codes]
    if (places[:-1] < 0).any() and (unseen := np.count_nonzero((codes < 0) & (own.codes >= 0))):
        warnings.warn(
            f"{unseen} rows have a level of {column.name!r} that the fit did not see; "
            "it adds nothing to their scores",
            OgiveWarning,
            stacklevel=2,
        )
    return codes


def coefficient_order(n_features: int, categories: Categories) -> np.ndarray:
    """For each coefficient in the frame's order, its column in the design."""
    numbers = iter(range(n_features))
    order: list[int] = []
    first = n_features - len(categories)
    for place in range(n_features):
        if place in categories:
            order += range(first, first + len(categories[place]))
            first += len(categories[place])
        else:
            order.append(next(numbers))
    return np.array(order, np.intp)


def design_names(learned: dict[str, Any]) -> list[str]:
    """What a message calls each column of the design."""
    count, categories = learned["n_features_in_"], learned.get("categories_", {})
    own = learned.get("feature_names_in_", [f"x{place}" for place in range(count)])
    numbers = [name for place, name in enumerate(own) if place not in categories]
    return numbers + [f"{own[place]}[{v}]" for place, levels in categories.items() for v in levels]
