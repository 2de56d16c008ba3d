# Builds and tests on each platform natively, and gathers the wheels and the jars.
name: platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  NDGRAPH_CUDA: "0"
  PYTHONUTF8: "1"

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x86_64, runner: ubuntu-24.04 }
          - { platform: linux-aarch64, runner: ubuntu-24.04-arm }
          - { platform: windows-x86_64, runner: windows-2025 }
          - { platform: macos-aarch64, runner: macos-15 }
    name: ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python tools/dev.py example
      - run: python tools/dev.py test
      - run: python tools/dev.py wheel
      # The stable ABI begins with Python 3.12, so 3.11 needs a wheel of its own.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip wheel --no-deps --wheel-dir build/wheels .
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.platform }}
          path: build/wheels
          if-no-files-found: error
      - uses: actions/upload-artifact@v4
        with:
          name: natives-${{ matrix.platform }}
          path: build/java-natives
          if-no-files-found: error

  gather:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v5
        with:
          pattern: natives-*
          path: build/java-natives
          merge-multiple: true
      - uses: actions/download-artifact@v5
        with:
          pattern: wheels-*
          path: build/wheels
          merge-multiple: true
      - run: python tools/dev.py jar --nd4j
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: |
            build/wheels/*.whl
            build/java/ndgraph-*.jar
            build/java/platforms/*.jar
            build/nd4j/ndgraph-*.jar
            build/nd4j/platforms/*.jar
          if-no-files-found: error
