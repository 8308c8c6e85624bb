# Needs Python 3.11 or later, a C++20 compiler and, for the tests, GoogleTest. Everything else is
# installed into the checkout: tools in .venv/, builds in build/, models in .cache/ ($LISSOM_CACHE).

PYTHON ?= python3
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/python
export ORT_DISABLE_TELEMETRY := 1

BIN := .venv/bin
CMAKE := $(BIN)/cmake
CONFIGURE := $(CMAKE) -S . -G Ninja --log-level=WARNING -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
	-DPython_EXECUTABLE=$(CURDIR)/$(BIN)/python -DLISSOM_BUILD_PYTHON=ON $(CMAKE_ARGS)
CXX_FILES = $(shell find bench include src python tools tests examples -name '*.h' -o -name '*.cpp')
# What the compiler is given: mostly a unit for each folder. A shell expression, since CMake runs first.
UNITS = $$(sed -n 's/^ *"file": "\(.*\)".*/\1/p' build/dev/compile_commands.json | grep -v /nanobind/ | sort -u)

.PHONY: size help run build build-tests configure-tests test test-models test-decoders test-graphs test-exporters test-clients test-install docs figures bench bench-kernels lint tidy format \
	test-differential test-separate-files dist test-dist test-cross test-arm-kernels \
	test-providers gpu-kit bench-float16 bench-operators bench-language bench-hosting test-workbench test-slim test-ray test-large soak fuzz bench-tools sanitize \
	test-isas sanitize-address sanitize-quick sanitize-graphs sanitize-thread clean
.NOTPARALLEL:

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-17s %s\n", $$1, $$2 }' Makefile

run: build ## classify digits, or run MODEL=file.onnx [ARGS=...]
ifdef MODEL
	@$(BIN)/python -m lissom run "$$MODEL" $(ARGS)
else
	@$(BIN)/python examples/digits/classify.py
endif

build: .venv/run.txt ## build the engine, the Python module and lissom-run in build/dev
	@$(CONFIGURE) -B build/dev
	@$(CMAKE) --build build/dev -j $(JOBS) --target _engine lissom-run onnxruntime

configure-tests: .venv/test.txt
	@$(CONFIGURE) -B build/dev -DLISSOM_BUILD_TESTS=ON

build-tests: configure-tests
	@$(CMAKE) --build build/dev -j $(JOBS)

test: build-tests ## run the tests, with the real models that need only a download
	$(BIN)/ctest --test-dir build/dev -j $(JOBS) --output-on-failure
	$(BIN)/python -m pytest -q $(ARGS)

test-isas: build .venv/test.txt ## run the operator tests on the CPU's other instruction sets
	for isa in $$($(BIN)/python -c 'from lissom import _engine; print(*_engine.instruction_sets()[:-1])'); do \
		LISSOM_ISA=$$isa $(BIN)/python -m pytest -q tests/ops tests/passes $(ARGS) || exit; done

test-separate-files: .venv/run.txt ## build the library and lissom-run without unity files, and run a model
	@$(CMAKE) -S . -B build/separate -G Ninja --log-level=WARNING $(CMAKE_ARGS) -DLISSOM_UNITY_BUILD=OFF \
		-DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG= -DLISSOM_ISAS=
	@$(CMAKE) --build build/separate -j $(JOBS) --target lissom-run onnxruntime lissom-select
	build/separate/lissom-run python/lissom/datasets/sigmoid.onnx

test-models: build .venv/test.txt ## compare all real models with ONNX Runtime (installs PyTorch and TensorFlow)
	$(BIN)/python -m pytest -q tests/models tests/conformance/test_saved_cases.py --ignore tests/models/test_generation.py -m "" $(ARGS)

test-decoders: build .venv/test.txt ## generate text with distilgpt2, t5-small and onnxruntime-genai's families (installs PyTorch)
	$(BIN)/python -m pytest -q tests/models/test_generation.py tests/language_models -m "" $(ARGS)

test-graphs: build .venv/test.txt ## check many random graphs [GRAPHS=20000 SEED=1]
	LISSOM_GRAPHS=$(or $(GRAPHS),20000) LISSOM_SEED=$(or $(SEED),1) $(BIN)/python -m pytest -q tests/graphs $(ARGS)

test-exporters: build .venv/test.txt ## compare what real exporters write with their frameworks and ONNX Runtime
	$(BIN)/python -m pytest -q tests/exporters -m "" $(ARGS)

test-differential: build .venv/test.txt ## hunt for differences from ONNX Runtime [MINUTES=10 SEED=1000 OPERATORS=regex]
	PYTHONPATH=python:tests $(BIN)/python -m differential --minutes $(or $(MINUTES),10) --seed $(or $(SEED),1000) \
		$(if $(OPERATORS),--operators "$$OPERATORS") $(ARGS)

test-clients: build .venv/test.txt ## run real clients of ONNX Runtime on Lissom (see docs/contributing.md)
	$(BIN)/python -m pytest -q tests/clients -m "" $(ARGS)

test-workbench: build .venv/test.txt .venv/browser.txt ## the workbench on all real models, and its page in Chromium
	$(BIN)/python -m pytest -q -m workbench $(ARGS)

test-ray: build .venv/ray.txt ## run `lissom batch` on a local Ray cluster, and kill a worker midway
	$(BIN)/python -m pytest -q -m ray $(ARGS)

test-slim: build .venv/test.txt .venv/dist.txt ## make a slim build for each real model, and use it (installs PyTorch and zig)
	$(BIN)/python -m pytest -q tests/slim -m slim $(ARGS)

test-providers: build .venv/test.txt ## run real models on the vendors' plug-ins (needs micromamba, or GPU=1)
	LISSOM_TEST_GPU=$(GPU) $(BIN)/python -m pytest -q tests/providers -m provider $(ARGS)

gpu-kit: build .venv/test.txt .venv/dist.txt ## pack WebGPU's checks and timings for a machine without a network
	@JOBS=$(JOBS) $(BIN)/python -m tools.gpu_kit

bench-float16: build .venv/test.txt ## compare distilgpt2 in float16 with its f32 original (installs PyTorch)
	@$(BIN)/python -m bench.float16

bench-hosting: build .venv/test.txt .venv/bench.txt ## compare OpenVINO's plug-in with its own API, or WebGPU's in ONNX Runtime [GPU=name CASES=...]
	@$(BIN)/python -m bench.hosting $(if $(GPU),--gpu "$(GPU)") $(CASES)

test-large: build .venv/test.txt ## a 5 GB model, and tensors past 2^31 elements (needs 12 GB of memory)
	$(BIN)/python -m pytest -q -m large $(ARGS)

test-install: build .venv/test.txt ## install with pip and with CMake, and use the results elsewhere
	bash tests/install/check.sh

test-cross: build .venv/test.txt .venv/dist.txt ## test other platforms' builds under qemu and Wine [ARGS="-k s390x"]
	$(BIN)/python -m pytest -q tests/cross -m cross $(ARGS)

test-arm-kernels: .venv/run.txt ## build only the kernels for aarch64 with GCC, and test them under qemu
	@$(CMAKE) -S . -B build/arm-kernels -G Ninja --log-level=WARNING $(CMAKE_ARGS) \
		--toolchain cmake/toolchains/aarch64-linux-gnu.cmake -DLISSOM_GTEST_SOURCES=/usr/src/googletest/googletest
	@$(CMAKE) --build build/arm-kernels -j $(JOBS) --target cross_kernels_test
	$(BIN)/ctest --test-dir build/arm-kernels/tests/cross -j $(JOBS) --output-on-failure --no-tests=error

dist: .venv/dist.txt ## cross-build archives, wheels and a jar into dist/ [TARGET="win-x64 ..." NIGHTLY=1 ORT_HEADERS=FOLDER]
	@JOBS=$(JOBS) $(BIN)/python -m tools.release $(TARGET) $(if $(NIGHTLY),--nightly) \
		$(if $(ORT_HEADERS),--ort-headers "$$ORT_HEADERS") $(ARGS)

test-dist: build .venv/test.txt .venv/dist.txt ## use what `make dist` made, from Python, Java, C and Rust
	$(BIN)/python -m pytest -q tests/release -m release $(ARGS)

bench: build .venv/test.txt .venv/bench.txt .venv/plot.txt ## compare speed and memory with other engines [CASES=...]
	@$(BIN)/python -m bench $(CASES) $(ARGS)

bench-language: build .venv/test.txt ## only the language models of `make bench`, with more options [CASES=dense ARGS=--help]
	@$(BIN)/python -m bench.language $(CASES) $(ARGS)

bench-operators: build .venv/test.txt ## time each operator beside ONNX Runtime, worst first [CASES=regex ARGS=--help]
	@$(BIN)/python -m bench.operators $(if $(CASES),"$(CASES)") $(ARGS)

soak: build .venv/test.txt ## measure memory, threads and scaling beside ONNX Runtime, then soak for 20 minutes [PARTS=...]
	@$(BIN)/python -m bench.soak $(PARTS) $(ARGS)

bench-tools: build .venv/peers.txt ## compare `simplify` and `quantize` with other tools (installs PyTorch)
	@$(BIN)/python -m bench.simplifiers
	@$(BIN)/python -m bench.quantizers

bench-kernels: build ## time each kernel family against this machine's peaks (needs Google Benchmark)
	@$(CONFIGURE) -B build/dev -DLISSOM_BUILD_BENCHMARKS=ON
	@$(CMAKE) --build build/dev -j $(JOBS) --target bench_kernels
	@build/dev/bench/kernels/bench_kernels --benchmark_min_time=0.1 --benchmark_counters_tabular \
		--benchmark_out=build/kernels.json $(ARGS)
	@$(if $(ARGS),,$(BIN)/python -m bench.kernel_table build/kernels.json)

figures: build .venv/test.txt .venv/plot.txt ## publish the benchmarks' last results in the manual and the README
	@$(BIN)/python -m bench.figures

docs: build ## write docs/operators.md from the operators' declarations
	$(BIN)/python -m lissom.operators > build/operators.md && mv build/operators.md docs/operators.md

size: build ## check the stripped sizes against their budgets
	@$(BIN)/python -m bench.size build/dev/lissom-run=3000000 python/lissom/lib/libonnxruntime.so.1=3500000

lint: .venv/lint.txt ## check formatting, lint and types
	@$(BIN)/clang-format --dry-run -Werror $(CXX_FILES)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	@$(MAKE) --no-print-directory tidy

tidy: .venv/lint.txt configure-tests ## run only clang-tidy [FILES=...]
	@printf '%s\n' $(or $(FILES),$(UNITS)) | xargs -P $(JOBS) -n 1 $(BIN)/clang-tidy -p build/dev --quiet

format: .venv/lint.txt ## format all code
	@$(BIN)/clang-format -i $(CXX_FILES)
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .

sanitize: sanitize-address sanitize-thread ## run the tests under ASan with UBSan, and under TSan (GCC)

# $(call build-sanitized,FOLDER,SANITIZERS,TARGETS).
define build-sanitized
	@$(CONFIGURE) -B $1 -DLISSOM_BUILD_TESTS=ON -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG="-O1 -g1" \
		-DLISSOM_WARNINGS_AS_ERRORS=OFF -DCMAKE_CXX_FLAGS="-fsanitize=$2 -fno-sanitize-recover=all"
	@$(CMAKE) --build $1 -j $(JOBS) --target $3
endef

# $(call python-sanitized,FOLDER,RUNTIME). Python is not instrumented, so it needs the runtime preloaded, and
# with it the C++ library, whose throwing the runtime intercepts.
python-sanitized = LD_PRELOAD="$$($(CXX) -print-file-name=$2) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=$$ASAN_OPTIONS:detect_leaks=0 OPENBLAS_NUM_THREADS=1 \
	PYTHONPATH=$1/python:tests $(BIN)/python
pytest-sanitized = $(python-sanitized) -m pytest -q --capture=sys -o pythonpath="$1/python tests ."

ADDRESS := address -fsanitize=undefined -fsanitize=float-cast-overflow
sanitize-address sanitize-quick sanitize-graphs: export ASAN_OPTIONS := allocator_may_return_null=1

sanitize-address: .venv/test.txt
	$(call build-sanitized,build/asan,$(ADDRESS),all)
	$(BIN)/ctest --test-dir build/asan -j $(JOBS) --output-on-failure
	$(call pytest-sanitized,build/asan,libasan.so) $(ARGS) \
		--ignore tests/docs --ignore tests/models --ignore tests/clients --ignore tests/python/test_exec.py --ignore tests/python/test_shim.py \
		--ignore tests/differential
	$(call python-sanitized,build/asan,libasan.so) -m differential.crashes --cases 1000

sanitize-quick: .venv/test.txt ## run the runtime's tests and the generated ones under ASan with UBSan (GCC)
	$(call build-sanitized,build/asan,$(ADDRESS),_engine plans_test)
	build/asan/tests/plans_test --gtest_brief=1
	$(call pytest-sanitized,build/asan,libasan.so) tests/runtime tests/graphs $(ARGS)
	$(call python-sanitized,build/asan,libasan.so) -m differential.crashes

sanitize-graphs: .venv/test.txt ## check random graphs under ASan with UBSan [MINUTES=60 SEED=1]
	$(call build-sanitized,build/asan,$(ADDRESS),_engine)
	LISSOM_MINUTES=$(or $(MINUTES),60) LISSOM_SEED=$(or $(SEED),1) \
		$(call pytest-sanitized,build/asan,libasan.so) -s tests/graphs $(ARGS)

sanitize-thread: export TSAN_OPTIONS := allocator_may_return_null=1:halt_on_error=1:die_after_fork=0
sanitize-thread: .venv/test.txt
	$(call build-sanitized,build/tsan,thread,all)
	$(BIN)/ctest --test-dir build/tsan -j $(JOBS) --output-on-failure
	$(call pytest-sanitized,build/tsan,libtsan.so) tests/reliability/test_threads.py $(ARGS)

FUZZERS ?= onnx ort adapter config npy regex graph
FUZZ_SANITIZERS := -fsanitize=fuzzer-no-link,address,undefined,float-cast-overflow -fno-sanitize-recover=all

# The entropic schedule would take two thirds of the time of a target as large as the engine.
fuzz: build/fuzz/seeds ## fuzz under ASan and UBSan; needs Clang 16 [FUZZERS=graph MINUTES=15 CLANG=clang++-16]
	@CXX=$(or $(CLANG),clang++) $(CMAKE) -S . -B build/fuzz -G Ninja --log-level=WARNING -DLISSOM_BUILD_FUZZERS=ON \
		-DCMAKE_CXX_FLAGS="-gline-tables-only $(FUZZ_SANITIZERS)" $(CMAKE_ARGS)
	@$(CMAKE) --build build/fuzz -j $(JOBS) --target fuzzers
	cd build/fuzz && for name in $(FUZZERS); do mkdir -p corpus/$$name && \
		tests/fuzz/$${name}_fuzzer -max_total_time=$$((60 * $(or $(MINUTES),15))) -max_len=16384 -timeout=20 -entropic=0 \
			-rss_limit_mb=4096 -malloc_limit_mb=1024 -artifact_prefix=$$name- corpus/$$name seeds/$$name || exit; done

build/fuzz/seeds: | build .venv/test.txt
	LISSOM_SEEDS=$(CURDIR)/$@.partial $(BIN)/python -m pytest -q -p fuzz.seeds tests/ops tests/conformance/test_node_cases.py \
		tests/passes tests/graphs tests/format tests/runtime tests/python tests/slim/test_config.py
	mv $@.partial $@

clean: ## remove the builds
	rm -rf build python/lissom/*.so python/lissom/lib

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# A copy of a requirements file records that it is installed.
.venv/%.txt: requirements/%.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check $(PIP_FLAGS) -r $<
	@cp $< $@

.venv/test.txt .venv/dist.txt: requirements/run.txt
.venv/lint.txt: requirements/run.txt requirements/test.txt
.venv/ray.txt .venv/peers.txt: requirements/run.txt requirements/test.txt
.venv/bench.txt: PIP_FLAGS := --no-deps
