PYTHON ?= python3.15
PEER_PYTHON ?= python3.12
BIN := .venv/bin
PEERS := .venv-peers/bin

.PHONY: test lint demo bench lock

test: .venv/torch
	$(BIN)/pytest -q -n auto --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Wisconsin breast cancer data (Wolberg, Street and Mangasarian), as bundled with scikit-learn.
demo: .venv/installed
	mkdir -p build/demo
	$(BIN)/python -c "from sklearn.datasets import load_breast_cancer as load; \
		rows = load(as_frame=True).frame.replace({'target': {0: 'malignant', 1: 'benign'}}); \
		rows[rows.index % 4 > 0].to_csv('build/demo/train.csv', index=False); \
		rows[::4].to_csv('build/demo/test.csv', index=False)"
	$(BIN)/ogive fit build/demo/train.csv --target target -o build/demo/m.ogive
	$(BIN)/ogive evaluate build/demo/m.ogive build/demo/test.csv
	$(BIN)/ogive explain build/demo/m.ogive --top 8
	$(BIN)/ogive predict build/demo/m.ogive build/demo/test.csv -o build/demo/predictions.csv
	$(BIN)/ogive report build/demo/m.ogive build/demo/test.csv -o build/demo/report.html

bench: .venv/installed .venv-peers/installed
	$(BIN)/python -m compileall -q src  # as pip has done for the peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE PYTHONPATH=src OGIVE_PYTHON=$(BIN)/python \
		$(PEERS)/python -m benchmarks $(ROWS)

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install -q -r requirements.lock
	$(BIN)/pip install -q --no-deps -e .
	touch $@

# Only the tests need it, and it is several times the size of all the rest.
.venv/torch: .venv/installed
	$(BIN)/pip install -q --group torch -c requirements.lock
	touch $@

# adelie has no build for a later Python. PYENV_VERSION lets pyenv look past .python-version.
.venv-peers/installed: pyproject.toml requirements.lock
	PYENV_VERSION=3.12 $(PEER_PYTHON) -m venv --clear .venv-peers
	$(PEERS)/pip install -q 'pip>=25.1'
	$(PEERS)/pip install -q -r requirements.lock --group bench --group torch
	$(PEERS)/pip install -q --no-deps adelie  # it pins an old NumPy, but runs on ours
	touch $@

# Needs uv.
lock:
	uv pip compile -q pyproject.toml --all-extras --group dev --universal --upgrade \
		--no-header --no-annotate -o requirements.lock
