# Builds every artifact on one Linux machine, and runs each where it belongs.
name: platforms

on:
  push:
    tags: ["v*"]
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  dist:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.13
            3.11
      - uses: mamba-org/setup-micromamba@v2
      - name: Install LLVM, the emulators and the targets' C libraries
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends llvm googletest qemu-user wine64 musl libc6-i386 \
            libc6-{arm64,armhf,ppc64el,s390x,riscv64}-cross
      - run: make dist NIGHTLY=${{ github.event_name == 'schedule' && '1' || '' }}
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
      - name: Build the kernel tests for the native runners
        run: |
          for target in linux-aarch64 osx-arm64 osx-x86_64 win-x64 win-arm64; do
            .venv/bin/cmake "build/cross/$target" -DLISSOM_GTEST_SOURCES=/usr/src/googletest/googletest
            .venv/bin/cmake --build "build/cross/$target" --target cross_kernels_test
          done
      - uses: actions/upload-artifact@v4
        with:
          name: kernel-tests
          path: build/cross/*/tests/cross/cross_kernels_test*
      - run: make test-cross test-dist

  native:
    needs: dist
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04-arm, target: linux-aarch64, python: "3.11" }
          - { runner: ubuntu-24.04-arm, target: linux-aarch64, python: "3.13" }
          - { runner: macos-15, target: osx-arm64, python: "3.11" }
          - { runner: macos-15, target: osx-arm64, python: "3.13" }
          - { runner: macos-15-intel, target: osx-x86_64, python: "3.13" }
          - { runner: windows-2025, target: win-x64, python: "3.11" }
          - { runner: windows-2025, target: win-x64, python: "3.13" }
          - { runner: windows-11-arm, target: win-arm64, python: "" } # it has no wheel
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
      - name: Kernels
        run: |
          chmod +x kernel-tests/"$TARGET"/tests/cross/*
          kernel-tests/"$TARGET"/tests/cross/cross_kernels_test --gtest_brief=1
      - name: The C archive
        run: |
          cmake -E tar xf dist/lissom-"$TARGET"-[0-9]*
          mv lissom-"$TARGET"-* package
          package/bin/lissom-run examples/digits/digits.onnx --runs 100
      - if: matrix.python
        uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - if: matrix.python
        name: The wheel, on ONNX's node cases and the operators' tables
        run: |
          python -m pip install numpy ml_dtypes rich typer onnx onnxruntime pytest
          python -m pip install --no-index --only-binary :all: --pre --find-links dist lissom
          python -m pytest -q -o pythonpath="tests ." tests/conformance/test_node_cases.py tests/ops

  ios:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: brew install ninja
      - run: tools/xcframework.sh
      - name: Run a model in the simulator, and link the C example to both xcframeworks
        run: |
          device=$(xcrun simctl list devices available --json | jq -r '[.devices[][] | select(.name | startswith("iPhone"))][0].udid')
          xcrun simctl bootstatus "$device" -b
          xcrun simctl spawn "$device" "$PWD/build/ios-simulator-arm64/lissom-run" "$PWD/examples/digits/digits.onnx"
          static=$(echo "$PWD"/dist/ios/static/onnxruntime.xcframework/*-simulator)
          shared=$(echo "$PWD"/dist/ios/shared/onnxruntime.xcframework/*-simulator)
          compile=(xcrun --sdk iphonesimulator clang -target arm64-apple-ios15.1-simulator examples/c/run.c -I "$static/Headers")
          "${compile[@]}" "$static/libonnxruntime.a" -lc++ -o run-static
          "${compile[@]}" -F "$shared" -framework onnxruntime -rpath "$shared" -o run-shared
          codesign --force --sign - "$shared/onnxruntime.framework"
          python3 -m venv environment && environment/bin/pip install onnx
          environment/bin/python -c 'import onnx; onnx.save(onnx.parser.parse_model(
            "<ir_version: 10, opset_import: [\"\": 21]> g (float[1,4] x) => (float[1,4] y) { y = Mul(x, x) }"), "square.onnx")'
          for program in run-static run-shared; do
            test "$(xcrun simctl spawn "$device" "$PWD/$program" "$PWD/square.onnx" | xargs)" = "1 4 9 16"
          done
      - uses: actions/upload-artifact@v4
        with:
          name: ios
          path: dist/ios

  android:
    runs-on: ubuntu-24.04 # which has the NDK
    timeout-minutes: 60
    strategy:
      matrix:
        preset: [android-arm64, android-armv7, android-x64]
    env:
      PRESET: ${{ matrix.preset }}
    steps:
      - uses: actions/checkout@v4
      - run: |
          cmake --preset "$PRESET"
          cmake --build --preset "$PRESET"
          cmake --install "build/$PRESET" --component package --strip
      - name: Every segment fits pages of 16 KB
        run: test "$(readelf -lW "build/$PRESET/installed/lib/libonnxruntime.so" | awk '$1 == "LOAD" { print $NF }' | sort -u)" = 0x4000
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.preset }}
          path: build/${{ matrix.preset }}/installed
