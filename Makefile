BIN := .venv/bin

.PHONY: run test lint check-wheel benchmark FORCE

run: .venv/has-app
	$(BIN)/grabmdm $(ARGS)

# Each test process has one core, and compiling UMAP would take longer than running it uncompiled.
test: .venv/has-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 NUMBA_DISABLE_JIT=1 \
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

check-wheel:
	.ci/check-wheel

benchmark: .venv/has-benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

# Checked on every run. Replacing .venv updates this file, which triggers the installation below.
.venv/pyvenv.cfg: FORCE
	@sh scripts/ensure-venv.sh "$(PYTHON)"

.venv/has-app: pyproject.toml requirements.txt .venv/pyvenv.cfg
	$(BIN)/pip install --editable .
	touch $@

.venv/has-%: pyproject.toml requirements.txt .venv/pyvenv.cfg
	$(BIN)/pip install --editable ".[$*]"
	touch $@
