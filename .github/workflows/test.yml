name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.name }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: everything on 3.14, and the wheel on 3.15
            command: bash .ci/run
          - name: every extra that installs on 3.15
            command: make test PYTHON=python3.15
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: |
            3.15
            3.14
      - run: sudo apt-get update && sudo apt-get install --yes xvfb xdotool
      - run: ${{ matrix.command }}
