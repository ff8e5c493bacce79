"""The errors and warnings that ogive raises on purpose."""


class OgiveError(Exception):
    """A failure whose message tells the user the cause. The command line shows no traceback."""


class InputError(OgiveError, ValueError):
    """Data or an argument that cannot be used."""


class TooLargeError(OgiveError, MemoryError):
    """A job that needs more memory than there is, refused before it is allocated."""


class OgiveWarning(UserWarning):
    """The base of ogive's warnings."""


class ConvergenceWarning(OgiveWarning):
    """A fit ended short of the optimum, or there is no optimum."""


class DataWarning(OgiveWarning):
    """Cells or rows that could not be used as they stand, and what was done with them."""
