# On a tag: builds the packages for three systems, tries each on its own system, and drafts a release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest glibc on offer, so that the binary also runs on Debian 12 and in the sandbox's image.
          - { system: linux, runner: ubuntu-22.04 }
          - { system: macos, runner: macos-14 }
          - { system: windows, runner: ubuntu-24.04, triple: x86_64-pc-windows-gnu }
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: "1.95.0"
      TRIPLE: ${{ matrix.triple }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal ${TRIPLE:+--target "$TRIPLE"}
      - if: matrix.system == 'windows'
        run: echo g++-mingw-w64-x86-64-win32 | scripts/install-packages -
      - run: scripts/package
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.system }}
          path: target/package/reprove*
          if-no-files-found: error

  try:
    needs: build
    strategy:
      matrix:
        include:
          - { system: linux, runner: ubuntu-24.04, unpack: tar -xzf reprove-*.tar.gz }
          - { system: macos, runner: macos-14, unpack: tar -xzf reprove-*.tar.gz }
          - { system: windows, runner: windows-2022, unpack: 7z x reprove-*.zip }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: ${{ matrix.system }}
      - run: ${{ matrix.unpack }}
      - run: scripts/try-reading reprove-*/bin/reprove*

  draft:
    if: github.ref_type == 'tag'
    needs: try
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum reprove* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes reprove* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
