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
      - run: build/bin/anert doctor
      - run: make test
