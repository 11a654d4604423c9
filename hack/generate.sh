#!/usr/bin/env bash
# Writes the deep-copy code, CRD and role of the named examples, or of all.
# With OUTPUT set, the files go below that folder.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PATH="$("$root/hack/tools.sh" generate):$PATH"

cd "$root/examples"
if [ $# -eq 0 ]; then
  for types in */types.go */api; do set -- "$@" "${types%/*}"; done
fi
for name in "$@"; do
  echo "==> generating examples/$name"
  out=${OUTPUT:-$PWD}/$name
  mkdir -p "$out/config"
  (
    cd "$name"
    if [ -d api ]; then # kubebuilder's layout
      controller-gen object crd rbac:roleName=manager-role paths=./... "output:object:dir=\"$out/api/v1\"" \
        "output:rbac:dir=\"$out/config/rbac\"" "output:crd:dir=\"$out/config/crd/bases\""
    else
      controller-gen object crd "rbac:roleName=$name-operator" paths=. \
        "output:object:dir=\"$out\"" "output:rbac:dir=\"$out/config\"" output:crd:stdout >"$out/config/crd.yaml"
    fi
  )
done
