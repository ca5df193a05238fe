name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # The layout checks are those of Debian 12's clang-format, and Debian has the arm64 libraries.
  linux:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 30
    steps:
      - name: Install git
        run: |
          apt-get update -qq
          apt-get install -qq git
          git config --system --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The release check builds earlier releases from their commits.
      - run: bash .ci/run

  # What a new user types. The macOS runners are virtual machines, with no Neural Engine.
  first-commands:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, ubuntu-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: make demo
      - run: make test

  # Puts what anec writes before Apple's own compiler. With no engine, Core ML runs it on the CPU.
  core-ml:
    runs-on: macos-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: make demo
      - run: build/bin/anert doctor
      - uses: actions/upload-artifact@v4
        with:
          name: anert-doctor
          path: anert-doctor.json
      - name: The numeric suite, through Core ML
        env:
          ANERT_ROUTE: coreml
          TESTS: numbers examples runtime/conformance.test runtime/sizes.gir ane/packages.test
        run: make test BACKEND=ane
