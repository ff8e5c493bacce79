"""Maximum likelihood with no penalty, and what may be concluded from it, by R's conventions."""
