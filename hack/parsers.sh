#!/usr/bin/env bash
# Finds or installs the programs that read rendered files and keys in the tests, and
# what cmd/secretcheck's operator in JavaScript needs, outside the source tree.
# It prints the shell lines that make them available. Progress goes to stderr.
#
#   exports=$(hack/parsers.sh) && eval "$exports"
set -euo pipefail

hack=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=hack/install.sh
. "$hack/install.sh"

PYTHON=3.12.9
PYYAML=6.0.2
PYTHON_DOTENV=1.2.3
PYMONGO=4.18.2
NODE=22.12.0
OPENJDK=21.0.9
POSTGRESQL=17.9
OPENSSH=10.5p1
OPENSSL=3.6.5
NODE_DOTENV=18.0.10
NODE_YAML=2.9.1
NODE_KUBERNETES=1.4.0

# Each of these prints a folder to put on PATH, or nothing if PATH will do.

python_folder() {
  python3 -c 'import dotenv, tomllib, yaml' 2>/dev/null ||
    conda "python=$PYTHON" "pyyaml=$PYYAML" "python-dotenv=$PYTHON_DOTENV" ||
    missing "Python 3.11 or later with PyYAML and python-dotenv"
}

node_folder() {
  have node npm || conda "nodejs=$NODE" || missing "Node.js with npm"
}

# Running a source file takes a JDK of version 11 or later.
java_folder() {
  local bin
  if java --list-modules 2>/dev/null | grep '^jdk.compiler@' >/dev/null; then
    return
  fi
  if bin=$(conda "openjdk=$OPENJDK"); then
    echo "${bin%/bin}/lib/jvm/bin"
  else
    missing "JDK 11 or later"
  fi
}

# PostgreSQL refuses root, so root's tests run it as nobody, who cannot enter root's home.
postgres_folder() {
  local cache=$cache
  if [ "$(id -u)" = 0 ]; then
    cache=${SECRETKIT_CACHE:-/var/cache/secretkit}
  fi
  have initdb postgres psql || conda "postgresql=$POSTGRESQL" || missing PostgreSQL
}

keys_folder() {
  have ssh-keygen openssl || conda "openssh=$OPENSSH" "openssl=$OPENSSL" || missing "ssh-keygen and openssl"
}

# python_modules prints a folder for PYTHONPATH, or nothing if Python has MongoDB's driver.
python_modules() {
  local bin
  if python3 -c 'import pymongo' 2>/dev/null; then
    return
  fi
  if bin=$(conda "pymongo=$PYMONGO" "python=$PYTHON"); then
    echo "${bin%/bin}/lib/python${PYTHON%.*}/site-packages"
  else
    missing PyMongo
  fi
}

# node_modules prints a folder for NODE_PATH, or nothing if node is missing or has the modules.
node_modules() {
  local prefix=$cache/node-dotenv-$NODE_DOTENV-yaml-$NODE_YAML-kubernetes-$NODE_KUBERNETES
  if ! have node npm || (cd "$hack" && node -e 'require("dotenv"); require("yaml"); require.resolve("@kubernetes/client-node")' 2>/dev/null); then
    return
  fi
  if [ ! -e "$prefix/.complete" ]; then
    echo "==> installing dotenv $NODE_DOTENV, yaml $NODE_YAML and the Kubernetes client $NODE_KUBERNETES into $prefix" >&2
    mkdir -p "$prefix"
    if ! npm install --prefix "$prefix" --ignore-scripts --no-audit --no-fund --loglevel error \
      "dotenv@$NODE_DOTENV" "yaml@$NODE_YAML" "@kubernetes/client-node@$NODE_KUBERNETES" >&2; then
      missing "Node's dotenv, yaml and @kubernetes/client-node"
      return
    fi
    touch "$prefix/.complete"
  fi
  echo "$prefix/node_modules"
}

# debian_files FOLDER PACKAGE... unpacks Debian packages. It keeps its own list of
# packages, so it needs no root and changes nothing outside FOLDER.
debian_files() (
  local folder=$1 package
  local apt=(apt-get -qq -o "Dir::State::Lists=$folder/apt/lists" -o "Dir::Cache=$folder/apt" -o "APT::Sandbox::User=$(id -un)")
  shift
  have apt-get dpkg-deb || return 1
  echo "==> unpacking $* into $folder" >&2
  rm -rf "$folder"
  mkdir -p "$folder/apt/lists/partial" && cd "$folder/apt" || return 1
  # The system's configuration can have hooks that clean its own cache.
  echo '#clear APT::Update::Pre-Invoke; #clear APT::Update::Post-Invoke; #clear APT::Update::Post-Invoke-Success;' >no-hooks
  "${apt[@]}" -c no-hooks update >&2 && "${apt[@]}" download "$@" >&2 || return 1
  for package in *.deb; do
    dpkg-deb --extract "$package" "$folder" || return 1
  done
  rm -rf "$folder/apt"
  touch "$folder/.complete"
)

# jdbc_drivers prints files for CLASSPATH, or nothing if it has the drivers. conda-forge has neither.
jdbc_drivers() {
  local folder=$cache/jdbc-drivers
  if javap org.postgresql.Driver org.mariadb.jdbc.Driver >/dev/null 2>&1; then
    return
  fi
  if [ -e "$folder/.complete" ] || debian_files "$folder" libpostgresql-jdbc-java libmariadb-java; then
    echo "$folder/usr/share/java/postgresql.jar:$folder/usr/share/java/mariadb-java-client.jar"
  else
    missing "the JDBC drivers of PostgreSQL and MariaDB, from apt-get or on CLASSPATH"
  fi
}

# prepend VARIABLE FOLDERS prints a line that any POSIX shell can evaluate.
prepend() {
  local quote="'\\''"
  [ -z "$2" ] || echo "export $1='${2//\'/$quote}'\"\${$1:+:\$$1}\""
}

folders=
for find in python_folder node_folder java_folder postgres_folder keys_folder; do
  folder=$("$find")
  folders+=${folder:+$folder:}
done
modules=$(PATH=$folders$PATH node_modules)
packages=$(PATH=$folders$PATH python_modules)
drivers=$(PATH=$folders$PATH jdbc_drivers)

prepend PATH "${folders%:}"
prepend NODE_PATH "$modules"
prepend PYTHONPATH "$packages"
prepend CLASSPATH "$drivers"
