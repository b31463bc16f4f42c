#!/bin/sh
# Installs the MCP clients that the tests drive, under target/: the TypeScript SDK, the conformance suite and Codex.
set -eu
folder="$(dirname "$0")/../../target/peers"
set -- @modelcontextprotocol/conformance@0.1.16 @modelcontextprotocol/sdk@1.32.3 @openai/codex@0.177.3 esbuild@0.28.2
if [ "$(cat "$folder/installed" 2>/dev/null)" != "$*" ]; then
    command -v npm >/dev/null || echo npm | "$(dirname "$0")/../install-packages" -
    mkdir -p "$folder"
    npm install --prefix "$folder" --no-audit --no-fund --loglevel=error "$@"
    echo "$*" >"$folder/installed"
fi
# Debian 12 has Node 18. As a module the suite needs Node 22, for an import that these scenarios do not use, and its
# HTTP client takes `File` to be a global.
"$folder/node_modules/.bin/esbuild" "$folder/node_modules/@modelcontextprotocol/conformance/dist/index.js" \
    --bundle --platform=node --log-level=error --outfile="$folder/conformance.cjs" \
    --banner:js='globalThis.File ??= require("node:buffer").File;'
