"""What every plot starts from. matplotlib is optional, and is imported only here."""

from typing import Any

from ogive.errors import OgiveError


def axes(ax: Any = None, size: tuple[float, float] = (6.4, 4.2)) -> Any:
    """The axes that the caller gave, or those of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise OgiveError("plots need matplotlib: pip install matplotlib") from error
    ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def alpha_scale(ax: Any, alphas: Any) -> None:
    """A logarithmic x axis for rising penalties, with room for one of 0."""
    if alphas[0] > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=min(alphas[alphas > 0], default=1))


def literal(text: Any) -> str:
    """Users' text as a label: matplotlib would read what stands between two $ as a formula."""
    return str(text).replace("$", r"\$")


def legend(ax: Any, handles: list[Any], names: Any, **options: Any) -> None:
    """A legend of users' names. One that matplotlib gathers omits those that start with _."""
    entries = ax.legend(handles, ["?"] * len(handles), **options).get_texts()
    for entry, name in zip(entries, names, strict=True):
        entry.set_text(literal(name))
