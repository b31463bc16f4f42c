#!/bin/sh
# Installs the npm packages that the tests of JavaScript originals take apart, under target/.
set -eu
folder="$(dirname "$0")/../../target/javascript-originals"
set -- ms@2.1.3 lodash@4.17.21 dayjs@1.11.13
if [ "$(cat "$folder/installed" 2>/dev/null)" != "$*" ]; then
    command -v npm >/dev/null || echo npm | "$(dirname "$0")/../install-packages" -
    mkdir -p "$folder"
    npm install --prefix "$folder" --no-audit --no-fund --ignore-scripts "$@"
    echo "$*" >"$folder/installed"
fi
