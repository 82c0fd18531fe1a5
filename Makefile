# Shortcuts over CMake's presets, which also install what they need on Debian and Ubuntu. See `make help`.
# The release and dev presets compile with the same flags, so ccache builds each file once for both.

PREFIX ?= /usr/local
PYTHON ?= python3
JOBS ?= $(shell nproc)
SECONDS ?= 60
SEED ?=
SINCE ?=
SILERO_VERSION := 6.3

VENV := build/venv
SILERO := build/silero/silero_vad/data/silero_vad.onnx
SAMPLE := build/sample.wav
ORT_HEADERS := build/ort-headers
SOFTWARE_GPU := build/lavapipe/lib/libvulkan_lvp.so
GRADLE := build/gradle/bin/gradle
ACTIONLINT := build/actionlint/bin/actionlint
PLATFORMS := x86_64 aarch64 windows macos
# The wheel of the last serves all later versions.
WHEEL_PYTHONS := $(foreach version,3.10 3.11 3.12,build/python-$(version)/bin/python)
PACKAGES := scripts/install_packages.sh
JMH := java/bench/target/classes:java/bench/target/dependency/*
MAVEN := mvn --batch-mode --quiet --file java
IN_VENV := PATH="$(CURDIR)/$(VENV)/bin:$$PATH"

# ONNX Runtime, which the tests and the benchmark compare with, otherwise reports to its makers.
export ORT_DISABLE_TELEMETRY := 1

sources = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
cmake_build = cmake --build --preset $(1) --parallel $(JOBS)
if_reachable = $(MAKE) --silent $(1) || echo "conda-forge did not supply $(1), so the tests that need that are skipped"

# Ninja does the parallel work, and apt-get cannot run twice at once.
.NOTPARALLEL:
.DELETE_ON_ERROR:
.PHONY: build demo install test conda-tools bench sanitize sanitize-quick fuzz fuzz-graphs lint format clean help release-tree dev-tree dev java jdk bench-java
.PHONY: cuda install-cuda cuda-stand-in cuda-cases test-cuda gpu-kit
.PHONY: web test-web test-web-quick test-small web-example
.PHONY: dist $(PLATFORMS) test-aarch64 test-windows test-sse2 test-clang test-dist

build: release-tree ## Build the libraries, the command and the examples in build/release
	$(call cmake_build,release)

demo: release-tree $(SILERO) $(if $(AUDIO),,$(SAMPLE)) ## Print the speech segments of a sample clip, or of AUDIO=file
	$(call cmake_build,release) --target vad
	build/release/bin/vad $(SILERO) "$${AUDIO:-$(SAMPLE)}"

install: build ## Install under PREFIX (by default /usr/local)
	cmake --install build/release --prefix "$(PREFIX:~/%=$(HOME)/%)"

java: jdk release-tree ## Build build/release/java/ferrule.jar, which `make build` does only where there is a JDK
	$(call cmake_build,release) --target ferrule_jar

test: dev $(SILERO) ## Build in build/dev, and run the C++, Python and Java tests
	@$(call if_reachable,$(SOFTWARE_GPU) $(GRADLE))
	@$(PACKAGES) speech
	@command -v npm >/dev/null || $(PACKAGES) node
	ctest --preset dev --parallel $(JOBS)
	$(IN_VENV) FERRULE_BUILD=build/dev PYTHONPATH=build/dev/python pytest tests

conda-tools: $(ORT_HEADERS) $(SOFTWARE_GPU) $(GRADLE) ## Fetch what the tests take from conda-forge, without which `make test` skips some

bench: dev ## Compare with ONNX Runtime; ARGS="..." passes options
	$(IN_VENV) python -m bench $(ARGS)

bench-java: java $(SILERO) ## Compare the jar with ONNX Runtime's, in JMH
	mvn --batch-mode --quiet --file java/bench compile
	java -cp '$(JMH)' org.openjdk.jmh.Main Silero
	java -cp 'build/release/java/ferrule.jar:$(JMH)' org.openjdk.jmh.Main

sanitize: $(ORT_HEADERS) ## Run the C++ tests and a minute of fuzz-graphs under AddressSanitizer and UBSan, and the threading tests under ThreadSanitizer
	@$(PACKAGES) build test
	$(IN_VENV) cmake --preset asan && $(call cmake_build,asan) && ctest --preset asan --parallel $(JOBS)
	$(MAKE) fuzz-graphs SECONDS=60 SEED=1
	$(IN_VENV) cmake --preset tsan && $(call cmake_build,tsan) && ctest --preset tsan --parallel $(JOBS)

# All of `make sanitize` would take CI past an hour on two cores.
sanitize-quick: $(ORT_HEADERS) ## The part of that for CI: AddressSanitizer without the engine's own tests, and ThreadSanitizer on the pool alone
	@$(PACKAGES) build test
	$(IN_VENV) cmake --preset asan
	$(IN_VENV) $(call cmake_build,asan) --target ort_tests ort_memory_tests ort_thread_tests thread_tests pool_tests
	ctest --preset asan --parallel $(JOBS) --tests-regex '^(ort|thread)'
	$(MAKE) fuzz-graphs SECONDS=300 SEED=1 ARGS="--graphs 600"
	$(IN_VENV) cmake --preset tsan && cmake --build build/tsan --parallel $(JOBS) --target pool_tests
	ctest --preset tsan --tests-regex thread_pool

fuzz: $(VENV)/requirements ## Fuzz the model loader and the .npy reader, each for SECONDS (by default 60)
	@$(PACKAGES) build fuzz
	cmake --preset fuzz && $(call cmake_build,fuzz)
	$(VENV)/bin/python fuzz/make_seeds.py build/fuzz/corpus
	$(VENV)/bin/python tests/ort/make_models.py build/fuzz/corpus/model
	for target in npy model; do \
	  build/fuzz/bin/fuzz_$$target -max_total_time=$(SECONDS) -max_len=8192 -timeout=60 -artifact_prefix=build/fuzz/ \
	    build/fuzz/corpus/$$target || exit; \
	done

# The fuzzer takes its cases from tests/operators, which import the Python package.
fuzz-graphs: dev-tree ## Compare optimised with plain on random graphs under AddressSanitizer, for SECONDS, from SEED
	$(call cmake_build,dev) --target ferrule_python
	$(IN_VENV) cmake --preset asan && $(call cmake_build,asan) --target fuzz_runner
	$(IN_VENV) PYTHONPATH=build/dev/python python tests/fuzz/fuzz_graphs.py build/asan/bin/fuzz_runner \
	  --seconds $(SECONDS) $(if $(SEED),--seed $(SEED)) $(ARGS)

cuda: build/nvcc/installed ## Compile the CUDA kernels into build/cuda/libferrule_cuda.so
	@$(PACKAGES) build
	cmake -S src/cuda/kernels -B build/cuda -G Ninja -DCUDA_ROOT=$(CURDIR)/build/nvcc/nvidia/cu13
	cmake --build build/cuda

install-cuda: cuda ## Install them under PREFIX
	install -D -t "$(PREFIX:~/%=$(HOME)/%)/lib" build/cuda/libferrule_cuda.so

cuda-stand-in: cuda ## Write build/cuda-stand-in/libcuda.so.1, a driver for tests that runs the kernels on the CPU
	cmake --build build/cuda --target stand_in
	mkdir -p build/cuda-stand-in && cp build/cuda/libferrule_cuda.so build/cuda/stand_in/libcuda.so.1 build/cuda-stand-in

ON_STAND_IN = $(IN_VENV) LD_LIBRARY_PATH=$(CURDIR)/build/cuda-stand-in PYTHONPATH=build/dev/python

cuda-cases: cuda-stand-in $(ORT_HEADERS) dev $(SILERO)
	$(ON_STAND_IN) python tests/cuda/write_cases.py

test-cuda: cuda-cases ## Test the CUDA backend on that stand-in
	$(ON_STAND_IN) pytest tests/cuda $(ARGS)
	@$(PACKAGES) lint
	clang-tidy-22 -p build/cuda --quiet --header-filter=/stand_in/ tests/cuda/stand_in/*.cpp

gpu-kit: cuda-cases ## Pack build/gpu-kit, which runs those tests, compute-sanitizer and a benchmark on a real GPU
	$(VENV)/bin/python scripts/make_gpu_kit.py build/dev build/gpu-kit

WITH_EMSCRIPTEN = PATH="$$PATH:$(CURDIR)/build/emscripten/bin" EM_BINARYEN_ROOT=$(CURDIR)/build/binaryen

web: build/libraries/web/complete build/highway-headers web/node_modules ## Build the npm package, build/packages/ferrule-web-<version>.tgz
	$(WITH_EMSCRIPTEN) cmake --preset web -DFERRULE_OPERATORS=$(OPERATORS) && $(WITH_EMSCRIPTEN) $(call cmake_build,web) $(if $(MODULE),--target $(MODULE))
	scripts/make_web_package.sh

test-web: web $(SILERO) $(SAMPLE) ## Lint that package, and test it in Node and in Chromium
	@$(PACKAGES) browser
	cd web && npm run --silent lint
	$(IN_VENV) pytest tests/web -m web $(ARGS)

# All four modules would take CI past an hour on two cores.
test-web-quick: ## The part of that for CI: the module that Chromium loads, and two tests in a page
	$(MAKE) test-web MODULE=ferrule-relaxed ARGS="-k 'built or manual'"

test-small: dev web ## Build for Silero alone, natively and for the web, and check the sizes
	@$(PACKAGES) browser
	$(WITH_EMSCRIPTEN) $(VENV)/bin/pytest tests/install -m small $(ARGS)

web-example: web $(SILERO) ## Serve a page that finds the speech in a clip
	scripts/serve_web_example.sh

dist: jdk $(PLATFORMS) $(WHEEL_PYTHONS) ## Make the tarballs, the wheels and the jar in build/packages
	$(IN_VENV) scripts/make_packages.sh $(WHEEL_PYTHONS)

x86_64: build/libraries/x86_64/complete ## Compile for Linux with glibc 2.28 on x86-64, in build/x86_64
aarch64: build/libraries/aarch64/complete ## Cross-compile for Linux with glibc 2.28 on Arm, in build/aarch64
windows: build/libraries/windows/complete ## Cross-compile for Windows, in build/windows
macos: build/libraries/macos/complete build/highway-headers ## Cross-compile for macOS on Arm, in build/macos
$(PLATFORMS):
	cmake --preset $@ && $(call cmake_build,$@)

test-aarch64: aarch64 ## Test the Arm build under QEMU, with and without the dot product
test-windows: windows ## Test the Windows build under Wine
test-aarch64 test-windows: test-%: $(VENV)/requirements $(ORT_HEADERS)
	@$(PACKAGES) speech $(if $(filter windows,$*),wine,qemu)
	$(call cmake_build,$*) --target platform_tests
	$(IN_VENV) pytest tests/platforms -m emulated -k $*

test-sse2: dev-tree ## Test under QEMU as an x86-64 processor without AVX
	@$(PACKAGES) speech qemu
	$(call cmake_build,dev) --target platform_tests
	$(IN_VENV) pytest tests/platforms -m emulated -k sse2

test-clang: $(VENV)/requirements $(ORT_HEADERS) build/highway-headers ## Build and test with Clang 22 and Highway 1.4
	@$(PACKAGES) build test clang
	$(IN_VENV) cmake --preset clang && $(call cmake_build,clang) && ctest --preset clang --parallel $(JOBS)
	$(IN_VENV) FERRULE_BUILD=build/clang PYTHONPATH=build/clang/python pytest tests/conformance

test-dist: dist $(SILERO) ## Run the packages: on glibc 2.28, on several Pythons, on Java 8, and under QEMU and Wine
	@$(PACKAGES) qemu wine
	$(IN_VENV) pytest tests/install -m dist $(ARGS)

lint: dev-tree $(ACTIONLINT) ## Check formatting, types, the layers and clang-tidy's rules, the last only in what is new SINCE=commit
	@$(PACKAGES) lint
	@clang-format-22 --dry-run --Werror $(call sources,'*.h' '*.c' '*.cpp' '*.cu' '*.cuh')
	$(MAVEN) fmt:check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy --strict $(call sources,'*.py' '*.pyi' ':!tests')
	$(VENV)/bin/python scripts/check_layers.py
	$(ACTIONLINT)
	@SINCE=$(SINCE) scripts/run_clang_tidy.sh build/dev $(JOBS) $(call sources,'*.cpp' ':!tests/cuda/stand_in' ':!web')

format: jdk $(VENV)/requirements ## Format the C++, Java and Python sources
	@$(PACKAGES) lint
	@clang-format-22 -i $(call sources,'*.h' '*.c' '*.cpp' '*.cu' '*.cuh')
	$(MAVEN) fmt:format
	$(VENV)/bin/ruff check --select I --fix
	$(VENV)/bin/ruff format

clean: ## Remove everything that was built or downloaded
	rm -rf build java/target java/bench/target

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-13s %s\n", $$1, $$2 }' Makefile

release-tree:
	@$(PACKAGES) build
	cmake --preset release

jdk:
	@{ command -v javac && command -v mvn; } >/dev/null || $(PACKAGES) java

dev-tree: jdk $(VENV)/requirements
	@$(call if_reachable,$(ORT_HEADERS))
	@$(PACKAGES) build test
	$(IN_VENV) cmake --preset dev

dev: dev-tree
	$(call cmake_build,dev)

$(VENV)/bin/pip:
	@$(PACKAGES) venv
	$(PYTHON) -m venv $(VENV)

$(VENV)/requirements: requirements-dev.txt | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --requirement $<
	@touch $@

build/%-headers: | $(VENV)/requirements
	$(VENV)/bin/python scripts/fetch_headers.py $* $@

# For WebGPU's plug-in. Debian 12's Mesa is too old for it.
$(SOFTWARE_GPU): | $(VENV)/requirements
	$(VENV)/bin/python scripts/fetch_conda.py build/lavapipe "mesa-lavapipe 26.2.*"

$(GRADLE): | $(VENV)/requirements
	$(VENV)/bin/python scripts/fetch_conda.py build/gradle "gradle 9.*"

$(ACTIONLINT): | $(VENV)/requirements
	$(VENV)/bin/python scripts/fetch_conda.py build/actionlint actionlint

build/nvcc/installed: requirements-cuda.txt | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --upgrade --target $(@D) --requirement $<
	@touch $@

# The version of Binaryen that this Emscripten names fails at -O2.
build/libraries/web/complete: scripts/fetch_libraries.sh | $(VENV)/requirements
	@$(PACKAGES) build
	$(VENV)/bin/python scripts/fetch_conda.py build/emscripten "emscripten ==4.0.9"
	$(VENV)/bin/python scripts/fetch_conda.py build/binaryen "binaryen 121.*"
	rm -rf $(@D) && $(WITH_EMSCRIPTEN) $< web $(@D) && touch $@

web/node_modules: web/package.json
	@command -v npm >/dev/null || $(PACKAGES) node
	cd web && npm install --no-package-lock --no-audit --no-fund && touch node_modules

build/python-%/bin/python: | $(VENV)/requirements
	$(VENV)/bin/python scripts/fetch_conda.py build/python-$* "python $*.*" pip

# For x86-64 it is the version that the kernels were tuned with.
build/gcc-x86_64: GCC := gxx_impl_linux-64=12 sysroot_linux-64=2.28
build/gcc-aarch64: GCC := gxx_impl_linux-aarch64=14 sysroot_linux-aarch64=2.28
build/gcc-%: | $(VENV)/requirements
	$(VENV)/bin/python scripts/fetch_conda.py $@ $(GCC)

build/zig: | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --target $@ ziglang==0.17.1

build/libraries/x86_64/complete: | build/gcc-x86_64
build/libraries/aarch64/complete: | build/gcc-aarch64
build/libraries/macos/complete: | build/zig
build/libraries/%/complete: scripts/fetch_libraries.sh
	@$(PACKAGES) build $*
	rm -rf $(@D) && $< $* $(@D) && touch $@

# Only the model is wanted, not the package's dependency on PyTorch.
$(SILERO): | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --no-deps --upgrade --target build/silero silero-vad==$(SILERO_VERSION)

$(SAMPLE): examples/vad/sample.ssml
	@$(PACKAGES) speech
	@mkdir -p build
	espeak-ng -m -f $< -w $@
