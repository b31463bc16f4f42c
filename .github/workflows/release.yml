# On a tag: builds the packages for three systems, tries each on its own system, runs the main job on each Linux,
# and drafts a release.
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

  # The runner's user is an ordinary one, and its Ubuntu 24.04 restricts user namespaces as a stock install does.
  main-job:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, install: deb }
          - { runner: ubuntu-24.04, install: archive }
          # Its bubblewrap is too old, so it takes the Docker back end.
          - { runner: ubuntu-22.04, install: deb, sandbox: docker }
    runs-on: ${{ matrix.runner }}
    env:
      REPROVE_SANDBOX: ${{ matrix.sandbox || 'bubblewrap' }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: linux
      - if: matrix.runner == 'ubuntu-24.04'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=1
      - if: matrix.install == 'deb'
        run: sudo apt-get update && sudo apt-get install --yes ./reprove_*.deb
      - if: matrix.install == 'archive'
        name: Unpack the archive, and do what doctor says
        run: |
          echo bubblewrap binutils gcc libc6-dev | scripts/install-packages -
          mkdir -p ~/.local
          tar -xzf reprove-*.tar.gz --strip-components=1 -C ~/.local
          echo ~/.local/bin >>"$GITHUB_PATH"
          (~/.local/bin/reprove doctor || true) | grep -F "sudo $HOME/.local/bin/reprove setup --apparmor"
          sudo ~/.local/bin/reprove setup --apparmor
      - if: matrix.sandbox == 'docker'
        run: scripts/build-image
      - run: scripts/try-main-job

  # No runner is Debian. A privileged container lets bubblewrap start, on a host that does not restrict it.
  main-job-debian:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        image: ["debian:12", "debian:13"]
    runs-on: ubuntu-22.04
    container:
      image: ${{ matrix.image }}
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: linux
      - run: apt-get update && apt-get install --yes ./reprove_*.deb
      - run: useradd --create-home user && runuser -u user -- env HOME=/home/user scripts/try-main-job

  draft:
    if: github.ref_type == 'tag'
    needs: [try, main-job, main-job-debian]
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
