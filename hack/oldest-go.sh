#!/usr/bin/env bash
# Runs a command with the oldest Go that the library supports.
set -euo pipefail

# shellcheck source=hack/install.sh
. "$(dirname "${BASH_SOURCE[0]}")/install.sh"

# The latest patch release of go.mod's Go.
OLDEST_GO=1.25.10

if bin=$(conda "go-nocgo=$OLDEST_GO"); then
  unset GOROOT
  export PATH="$bin:$PATH" GOTOOLCHAIN=local CGO_ENABLED=0
else
  export GOTOOLCHAIN=go$OLDEST_GO
fi
echo "==> with $(go env GOVERSION)"
exec "$@"
