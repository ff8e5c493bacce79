import io
import sys

import pytest

from ogive import progress
from ogive.progress import Progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(monkeypatch, stream, patience):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "PATIENCE", patience)
    with Progress("Reading [bold]{a}.csv", 2000, "rows") as outer:
        outer.advance(1500)
        with Progress("Inner") as inner:
            inner.advance()
    return stream.getvalue()


def test_long_work_in_a_terminal_shows_one_bar(monkeypatch, capsys):
    for _ in range(2):  # the first bar gives the screen back
        text = shown(monkeypatch, Terminal(), 0)
        assert "Reading [bold]{a}.csv" in text
        assert "1,500 of 2,000 rows" in text
        assert "Inner" not in text
    assert not capsys.readouterr().out


@pytest.mark.parametrize(("stream", "patience"), [(io.StringIO, 0), (Terminal, 1000)])
def test_a_pipe_or_short_work_shows_nothing(monkeypatch, stream, patience):
    assert not shown(monkeypatch, stream(), patience)
