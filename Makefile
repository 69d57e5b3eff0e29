# Each target does its own set-up, in .venv.

PYTHON ?= python3
# What the project is developed against. The package itself accepts a range.
TORCH ?= torch==2.13.0
BIN := .venv/bin
SOURCES := setup.py pyproject.toml $(wildcard csrc/*/* csrc/*/*/*)
CPP = $(shell git ls-files '*.cpp' '*.h' '*.cu' '*.cuh')

.PHONY: demo test lint format docs bench gpu-check sanitize test-scatter test-lowest test-arm grid

demo: .venv/installed
	$(BIN)/tcvn run -c tcvn_reco.fcl --model demo -s tcvn_reco/data/example.root -o demo.tcvn.root

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run --Werror $(CPP)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	! grep -rn 'tcvn/classifier.h' csrc/engine csrc/cpu csrc/sparse

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CPP)
	$(BIN)/jupytext --quiet --update --to ipynb docs/tutorial.md

docs: .venv/installed-dev
	$(BIN)/mkdocs build

bench: .venv/installed-dev
	$(BIN)/pip install --quiet spconv onnx onnxruntime openvino
	$(BIN)/python -m benchmarks $(ARGS)

grid: .venv/installed
	$(BIN)/python grid/build_archive.py

gpu-check: .venv/installed-dev
	$(BIN)/python -m benchmarks gpu_check $(ARGS)

# The kernels and the engine under ASan and UBSan, in a copy of the package.
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-wrapv
sanitize: .venv/installed-dev
	TCVN_CUDA=0 CPPFLAGS='$(SANITIZE)' LDFLAGS='$(SANITIZE)' $(BIN)/python setup.py --quiet \
		build --build-base build/sanitize --build-lib build/sanitize/lib
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONPATH=build/sanitize/lib \
		$(BIN)/pytest --capture=sys tests/sparse tests/engine tests/maps $(ARGS)

test-lowest: .venv/installed-dev
	bash .ci/lowest $(ARGS)

test-arm: .venv/installed-dev
	$(BIN)/pytest tests/engine/arm/emulated.py $(ARGS)

test-scatter: .venv/installed-dev build/scatter/torch_scatter
	TCVN_REQUIRE_SCATTER=1 PYTHONPATH=build/scatter $(BIN)/pytest tests/sparse tests/model \
		-k "portable or test_behaviour" $(ARGS)

# For the CPU only, and unoptimised, since it takes long to compile.
build/scatter/torch_scatter: | .venv/installed-dev
	$(BIN)/pip download --quiet --no-deps --no-build-isolation --no-binary :all: \
		--dest build/scatter-source torch-scatter==2.1.2
	tar -xf build/scatter-source/*.tar.gz -C build/scatter-source
	sed -i.bak s/-O3/-O0/ build/scatter-source/*/setup.py
	FORCE_ONLY_CPU=1 $(BIN)/pip install --quiet --no-deps --no-build-isolation \
		--target build/scatter build/scatter-source/*/

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: $(SOURCES) | $(BIN)/pip
	rm -f .venv/installed-dev
	TCVN_CUDA=0 $(BIN)/pip install --quiet $(TORCH) --editable .
	touch $@

# The oldest architecture comes with PTX, which any newer GPU can run too.
.venv/installed-dev: export TCVN_CUDA_ARCHITECTURES ?= 75
.venv/installed-dev: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet $(TORCH) --editable '.[dev]'
	touch .venv/installed $@
