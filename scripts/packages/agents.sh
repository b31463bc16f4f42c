#!/bin/sh
# Installs the Claude Code CLI that the agent tests drive, under target/.
set -eu
version=2.1.358
folder="$(dirname "$0")/../../target/claude-code"
if ! grep -qs "\"version\": \"$version\"" "$folder/node_modules/@anthropic-ai/claude-code/package.json"; then
    command -v npm >/dev/null || echo npm | "$(dirname "$0")/../install-packages" -
    mkdir -p "$folder"
    npm install --prefix "$folder" --no-audit --no-fund "@anthropic-ai/claude-code@$version"
fi
