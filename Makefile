PYTHON ?= python3
SOURCE := $(wildcard *.py *.pyi) py.typed $(patsubst %/__init__.py,%,$(wildcard */__init__.py))
BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: train test lint docs stress bench bench-avx2 compat compat-slow

train: .venv/has-train
	$(BIN)/dicegym train qwixx snowman

test: .venv/has-dev
	$(PYTEST)

# mypy wants the package's folder to carry the package's name.
lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/types/dicegym && ln -sf $(addprefix ../../../,$(SOURCE)) build/types/dicegym
	cd build/types && ../../$(BIN)/mypy --config-file ../../pyproject.toml --package dicegym

# The manual, in build/manual. Any warning fails it, as does a broken link.
docs: .venv/has-dev
	rm -rf build/manual build/doctrees
	$(BIN)/python -m sphinx --quiet --fail-on-warning --doctree-dir build/doctrees docs build/manual
	@echo "Open build/manual/index.html"

# Linux only: in namespaces of their own, these tests can make small disks, and hosts with a network between them.
stress: .venv/has-dev
	unshare --map-root-user --mount $(BIN)/python -m pytest -s tests/stress

bench: .venvs/bench/ready
	.venvs/bench/bin/python benchmarks/speed.py
	.venvs/bench/bin/python benchmarks/paths.py
	.venvs/bench/bin/python benchmarks/side_paths.py
	.venvs/bench/bin/python benchmarks/search.py
	.venvs/bench/bin/python benchmarks/jax_speed.py
	.venvs/bench/bin/python benchmarks/expert.py speed
	.venvs/bench/bin/python benchmarks/variants.py
	.venvs/bench/bin/python benchmarks/variations.py
	.venvs/bench/bin/python benchmarks/exact_values.py
	.venvs/bench/bin/python benchmarks/text_rows.py
	.venvs/bench/bin/python benchmarks/training_rate.py
	.venvs/bench/bin/python benchmarks/race.py

# The same with Numba, XLA, BLAS and torch held to AVX2, on a processor that has AVX-512.
bench-avx2:
	NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES= XLA_FLAGS=--xla_cpu_max_isa=AVX2 OPENBLAS_CORETYPE=Haswell \
		MKL_ENABLE_INSTRUCTIONS=AVX2 ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2 $(MAKE) bench

$(BIN)/python:
	$(PYTHON) -m venv .venv

.PRECIOUS: .venv/has-% .venvs/%/ready
.venv/has-train .venv/has-dev: .venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(INSTALL) -c constraints.txt -e ".[render,$*]"
	touch $@

# These libraries' pins conflict, so each gets an environment of its own.
TORCH := $(shell grep '^torch==' constraints.txt)
NEEDS_bench := -c constraints.txt -e ".[train,render,report]" pgx==2.6.0 jax==0.10.2 optax
NEEDS_torchrl := -e . $(TORCH) torchrl==0.15.0
NEEDS_tianshou := -e . $(TORCH) tianshou==2.1.0
NEEDS_rllib := -e . $(TORCH) "ray[rllib]==2.61.0"
# AgileRL imports peft without declaring it.
NEEDS_agilerl := -e . $(TORCH) agilerl==2.58.0 peft
NEEDS_supersuit := -e ".[train]" $(TORCH) supersuit==3.11.0
NEEDS_sbx := -e ".[train,jax]" $(TORCH) sbx-rl==0.28.0
NEEDS_pgx := -e ".[jax]" pgx==2.6.0 flax
NEEDS_jaxmarl := -e ".[jax]" jaxmarl==0.2.0
NEEDS_trl := -e . $(TORCH) trl==1.21.0
NEEDS_oldest = -e ".[train,report,render,tune,ray,onnx,jax,minari,openspiel]" pytest hypothesis \
	$(shell $(PYTHON) examples/compat/lower_bounds.py)

.venvs/%/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venvs/$*
	.venvs/$*/bin/python $(INSTALL) $(NEEDS_$*)
	touch $@

compat: compat-slow compat-oldest compat-supersuit compat-torchrl compat-tianshou compat-rllib \
	compat-agilerl compat-sbx compat-pgx compat-jaxmarl compat-trl

compat-slow: .venv/has-dev
	$(PYTEST) -m slow

OLDEST_TESTS := tests/envs tests/agents tests/solvers tests/common tests/arena tests/cli tests/train \
	tests/experiments tests/project/test_released_behavior.py tests/project/test_promises.py

# NumPy 1 cannot unpickle the SB3 checkpoints in tests/data, which NumPy 2 wrote.
compat-oldest: .venvs/oldest/ready
	NUMBA_CACHE_DIR="$(CURDIR)/.venvs/oldest/numba" .venvs/oldest/bin/python -m pytest $(OLDEST_TESTS) -m "" \
		-k "not (stored_checkpoint_loads_with_sb3 or loaded_sb3_model_a_live_model)"

compat-trl: .venvs/trl/ready
	.venvs/trl/bin/python examples/compat/with_trl.py

compat-%: .venvs/%/ready
	.venvs/$*/bin/python examples/compat/with_$*.py qwixx
	.venvs/$*/bin/python examples/compat/with_$*.py snowman
