"""The command line: arguments in, a call of the Python interface, text out."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from ogive.cli.arguments import parser
from ogive.cli.process import importing
from ogive.errors import OgiveError

BAD_INPUT, NOT_CONVERGED, INTERRUPTED, PIPE_CLOSED = 1, 3, 130, 141  # argparse's mistakes are 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    argv = sys.argv[1:] if argv is None else argv
    options = vars(parser().parse_args(argv or ["--help"]))
    try:
        with importing():  # after parsing, so that --help does not wait for NumPy
            from ogive.cli import commands

        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            converged = getattr(commands, options.pop("command"))(**options)
        sys.stdout.flush()
        return NOT_CONVERGED if converged is False else 0
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # as after `| head`; Python flushes again on its way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (OgiveError, OSError, MemoryError) as error:
        print(f"ogive: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return BAD_INPUT


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"ogive: warning: {message}", file=sys.stderr)
