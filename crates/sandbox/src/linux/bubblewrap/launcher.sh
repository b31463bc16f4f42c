#!/bin/sh
# AppArmor gives its profile `reprove-launcher` to this path. `reprove setup --apparmor` wrote both.
exec /usr/bin/bwrap "$@"
