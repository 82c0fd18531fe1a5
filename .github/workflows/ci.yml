name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

# The project installs its own tools from Debian 12's packages, so each build runs in that system.
jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: ubuntu-24.04, command: .ci/run}
          - {runner: ubuntu-24.04, command: make test-web}
          - {runner: ubuntu-24.04-arm, command: make demo dev && ctest --preset dev}
    name: ${{ matrix.command }} on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    container: debian:12
    timeout-minutes: 120
    steps:
      - run: apt-get update && apt-get install --yes ca-certificates git make
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: ${{ matrix.command }}

  build-for-windows:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 90
    steps:
      - run: apt-get update && apt-get install --yes ca-certificates git make
      - uses: actions/checkout@v4
      - run: make windows build/silero/silero_vad/data/silero_vad.onnx
      - run: cp build/silero/silero_vad/data/silero_vad.onnx build/windows/bin
      - uses: actions/upload-artifact@v4
        with: {name: windows, path: build/windows/bin}

  windows:
    needs: build-for-windows
    runs-on: windows-2022
    timeout-minutes: 15
    steps:
      - uses: actions/download-artifact@v4
        with: {name: windows}
      - name: Compare the tuned kernels with the plain ones, through the command and through the DLL
        shell: bash
        run: |
          ./ferrule.exe check silero_vad.onnx sr=16000 --shape input=1,576 --shape state=2,1,128
          ./ferrule.exe check silero_vad.onnx sr=16000 --shape input=1,576 --shape state=2,1,128 --against "$PWD/onnxruntime.dll"

  macos:
    runs-on: macos-15
    timeout-minutes: 90
    # Nothing has run there yet: see docs/platforms.md.
    continue-on-error: true
    steps:
      - uses: actions/checkout@v4
      - run: >
          brew install cli11 fast_float flatbuffers fmt googletest highway jpeg-turbo libpng libsndfile libsoxr libzip ninja
          nlohmann-json pkgconf protozero re2 utf8proc xxhash zlib
      - run: >
          cmake --preset release -DFERRULE_BUILD_TESTS=ON -DFERRULE_BUILD_JAVA=OFF
          -DCMAKE_PREFIX_PATH="$(brew --prefix zlib)" -Dre2_library_ARCHIVE="$(brew --prefix re2)/lib/libre2.dylib"
      - run: cmake --build --preset release
      - run: ctest --test-dir build/release --output-on-failure
