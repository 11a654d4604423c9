#!/usr/bin/env bash
# Finds or installs the programs that the make targets need, outside the source
# tree, and prints their folders in the form of PATH. Progress goes to stderr.
# A server that cannot be installed is left out with a warning, unless CI=true.
#
#   PATH="$(hack/tools.sh kube vault):$PATH"
set -euo pipefail

hack=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=hack/install.sh
. "$hack/install.sh"

KUBERNETES=1.34.3
VAULT=2.0.1
VALKEY=9.1.0
GOLANGCI_LINT=2.12.2
CONTROLLER_GEN=v0.22.0
SETUP_ENVTEST=v0.25.3
GOTESTSUM=v1.13.0

# provided PROGRAM... succeeds if all are in KUBEBUILDER_ASSETS or on PATH.
provided() {
  PATH="${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH" have "$@"
}

provided_etcd_is_current() {
  PATH="${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH" etcd --version 2>/dev/null |
    grep '^etcd Version: 3\.[6-9]\.' >/dev/null
}

# etcd_folder builds the release that hack/etcd/go.mod names. conda-forge's etcd
# is too old to stream lists, and is not there for Arm.
etcd_folder() {
  local folder
  folder=$cache/etcd-$(cksum <"$hack/etcd/go.mod" | cut -d' ' -f1)
  if [ ! -x "$folder/etcd" ]; then
    echo "==> building etcd into $folder" >&2
    CGO_ENABLED=0 GOWORK=off go -C "$hack/etcd" build -ldflags='-s -w' -o "$folder/etcd" go.etcd.io/etcd/server/v3 >&2 || return 1
  fi
  echo "$folder"
}

# envtest_folder downloads kube-apiserver, etcd and kubectl from controller-runtime's releases.
envtest_folder() {
  local bin=
  have setup-envtest || bin=$(go_tool sigs.k8s.io/controller-runtime/tools/setup-envtest "$SETUP_ENVTEST")/ || return
  "${bin}setup-envtest" use "${KUBERNETES%.*}.x" --bin-dir "$cache/envtest" -p path
}

# kubernetes_folder PROGRAM... prefers KUBEBUILDER_ASSETS and PATH, then conda-forge.
# It prints nothing if it finds no API server.
kubernetes_folder() {
  if provided "$@"; then
    echo "${KUBEBUILDER_ASSETS:-}"
  elif conda "kubernetes-server=$KUBERNETES" "kubernetes-client=$KUBERNETES"; then
    :
  elif provided kube-apiserver; then
    echo "${KUBEBUILDER_ASSETS:-}"
  else
    # setup-envtest has no kube-controller-manager, so this is the last resort.
    envtest_folder || echo "==> setup-envtest could not download an API server" >&2
  fi
}

# kube PROGRAM... finds these programs of Kubernetes, and an etcd for the API server.
kube() {
  local folders etcd program
  folders=$(kubernetes_folder "$@")
  for program in "$@"; do
    PATH=${folders:+$folders:}$PATH provided "$program" || missing "$program"
  done
  if PATH=${folders:+$folders:}$PATH provided kube-apiserver && ! provided_etcd_is_current; then
    etcd=$(etcd_folder) || fail "etcd could not be built; put version 3.6 on PATH and run this again"
    folders=$etcd${folders:+:$folders}
  fi
  echo "$folders"
}

group() {
  case $1 in
  apiserver) kube kube-apiserver ;;
  kube) kube kube-apiserver kube-controller-manager kubectl ;;
  vault) have vault || conda "vault=$VAULT" || missing vault ;;
  valkey) have valkey-server || have redis-server || conda "valkey-server=$VALKEY" || missing valkey-server ;;
  lint) conda "golangci-lint=$GOLANGCI_LINT" ||
    go_tool github.com/golangci/golangci-lint/v2/cmd/golangci-lint "v$GOLANGCI_LINT" ;;
  generate) go_tool sigs.k8s.io/controller-tools/cmd/controller-gen "$CONTROLLER_GEN" ;;
  gotestsum) go_tool gotest.tools/gotestsum "$GOTESTSUM" ;;
  *) fail "tools.sh: unknown group $1" ;;
  esac
}

have go || fail "go is missing: install it from https://go.dev/dl"
folders=
for name in "$@"; do
  folder=$(group "$name")
  folders+=${folder:+$folder:}
done
# An empty entry in PATH would mean the current folder.
echo "${folders}$cache/bin"
