#!/bin/sh
# Installs the MCP clients that the tests drive, under target/: the TypeScript SDK, the conformance suite and Codex.
set -eu
target="$(dirname "$0")/../../target"
packages="@modelcontextprotocol/conformance@0.1.16 @modelcontextprotocol/sdk@1.32.3 @openai/codex@0.177.3"
if [ "$(cat "$target/peers/installed" 2>/dev/null)" != "$packages" ]; then
    mkdir -p "$target/peers"
    # shellcheck disable=SC2086
    npm install --prefix "$target/peers" --no-audit --no-fund --loglevel=error $packages
    echo "$packages" >"$target/peers/installed"
fi

# The conformance suite needs Node 22.
if [ ! -x "$target/node22/bin/node" ]; then
    if [ "$(node -p 'parseInt(process.versions.node)')" -ge 22 ]; then
        mkdir -p "$target/node22/bin"
        ln -sf "$(command -v node)" "$target/node22/bin/node"
    elif command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$(realpath "$target")/node22" --channel conda-forge nodejs=22
    else
        echo "The tests need Node 22 or later on PATH, or micromamba to install it with." >&2
        exit 1
    fi
fi
