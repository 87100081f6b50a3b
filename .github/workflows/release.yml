name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  packages:
    name: Install from the packaged crates
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Check that the tag names the version
        run: test "v$(cargo pkgid soapstone | sed 's/.*[#@]//')" = "$GITHUB_REF_NAME"
      - run: python3 deploy/check_install.py packages

  archives:
    name: Archive on ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          # The oldest Linux on offer, since an executable needs the glibc that it was built with.
          - runner: ubuntu-22.04
          - runner: ubuntu-22.04-arm
          - runner: macos-15
          - runner: macos-15-intel
          # Users need no Visual C++ runtime.
          - runner: windows-2025
            rustflags: -C target-feature=+crt-static
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      RUSTFLAGS: ${{ matrix.rustflags }}
    steps:
      - uses: actions/checkout@v6
        with:
          # The check clones this checkout, and cargo cannot fetch from a shallow one.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: python deploy/check_install.py git archive --out target/dist
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: target/dist
          if-no-files-found: error

  draft:
    name: Draft the release
    needs: [packages, archives]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    # The only job that may write runs none of the project's code.
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: sha256sum --check ./*.sha256
      - run: >-
          gh release create "$GITHUB_REF_NAME" soapstone-* --draft --verify-tag
          --title "Soapstone ${GITHUB_REF_NAME#v}" --notes "CHANGELOG.md in each archive lists the changes."
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
