"""ogive beside its peers. Run `make bench`, or `make bench ROWS="tall sparse"`."""
