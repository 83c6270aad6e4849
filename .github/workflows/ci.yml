name: CI
on:
  push: {branches: [main]}
  pull_request:
permissions: {contents: read}

jobs:
  all:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    # The tests are written for Debian 12's packages. They make namespaces and cgroups, and load eBPF programs.
    container:
      image: rust:1.95-bookworm
      options: --privileged --cgroupns=host --init --volume /var/tmp
    steps:
      - uses: actions/checkout@v5
        # The compatibility tests build earlier releases from their commits.
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: actions/setup-node@v4
        with: {node-version: 20}
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none, micromamba-binary-path: /usr/local/bin/micromamba}
      - name: Install a git that knows reftable
        run: |
          micromamba create --yes --override-channels --channel conda-forge --prefix /usr/local/lib/git git
          ln -s /usr/local/lib/git/bin/git /usr/local/bin/git
          git config --global --add safe.directory "$PWD"
      - run: rustup component add clippy rustfmt
      - run: .ci/run
