#!/usr/bin/env bash
# Copies an example into a new module of its own.
#
#   hack/copy-example.sh NAME DIR MODULE [VERSION]
#
# With a VERSION, such as latest, the module requires that release of the
# library. Without one it uses this checkout, through a replace line.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=hack/install.sh
. "$root/hack/install.sh"
library=github.com/secretkit/secretkit

names=$(cd "$root/examples" && for config in */config; do printf '%s ' "${config%/*}"; done)
[ $# -eq 3 ] || [ $# -eq 4 ] || fail "usage: $0 NAME DIR MODULE [VERSION], where NAME is one of: $names"
name=${1%/} dir=$2 module=$3 version=${4:-}
name=${name#examples/}
[ -d "$root/examples/$name/config" ] || fail "there is no example \"$name\"; NAME is one of: $names"
[ -z "$(ls -A -- "$dir" 2>/dev/null)" ] || fail "$dir is not empty"
have go || fail "go is missing: install it from https://go.dev/dl"

# The module is made aside, so that a failure leaves nothing behind.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R "$root/examples/$name/." "$root/examples/go.mod" "$root/examples/go.sum" "$work"
(
  cd "$work"
  export GOWORK=off
  go mod edit -module "$module" -dropreplace "$library"
  # An example with several packages imports them by its old path.
  { grep -rlF --include='*.go' "\"$library/examples/$name/" . || true; } | while read -r file; do
    sed "s|\"$library/examples/$name/|\"$module/|" "$file" >"$file.new"
    mv "$file.new" "$file"
  done
  if [ -n "$version" ]; then
    go mod edit -droprequire "$library"
    go get "$library@$version"
  else
    go mod edit -replace "$library=$root"
  fi
  go mod tidy
)
mkdir -p -- "$dir"
cp -R "$work/." "$dir"

if [ -d "$root/examples/$name/api" ]; then # kubebuilder's layout
  generate="rbac:roleName=manager-role paths=./... output:crd:dir=config/crd/bases"
else
  generate="rbac:roleName=$name-operator paths=. output:rbac:dir=config output:crd:stdout >config/crd.yaml"
fi
echo "Copied examples/$name to $dir. To run its tests:"
# shellcheck disable=SC2016
printf '  cd %q && PATH="$(%q kube vault):$PATH" go test ./...\n' "$dir" "$root/hack/tools.sh"
echo "After you change the API types or an RBAC marker, regenerate the code and manifests:"
# shellcheck disable=SC2016
printf '  PATH="$(%q generate):$PATH" controller-gen object crd %s\n' "$root/hack/tools.sh" "$generate"
