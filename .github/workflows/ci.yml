name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        target: [test, test-upgrade, lint, vet, build-latest]
    steps:
      - uses: actions/checkout@v4
        with:
          # A test builds the last release from its commit.
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          # The newest controller-runtime needs a newer Go than go.mod asks for.
          go-version: "1.26"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/reconcilekit
          key: tools-${{ runner.os }}-${{ matrix.target }}-${{ hashFiles('hack/*.sh', 'hack/controlplane/go.sum') }}
      - run: make ${{ matrix.target }}
