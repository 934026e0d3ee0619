#!/bin/sh
# Creates .venv in the working directory, or replaces it if it is broken or its Python is too old.
# Usage: ensure-venv.sh [PYTHON]. Without PYTHON, it tries python3 and then each python3.x on PATH.
set -eu

is_supported() {
  "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

find_python() {
  if is_supported python3; then
    echo python3
    return
  fi
  IFS=:
  for directory in $PATH; do
    for candidate in "$directory"/python3.[0-9][0-9]; do
      if is_supported "$candidate"; then
        echo "$candidate"
        return
      fi
    done
  done
  echo python3
}

if is_supported .venv/bin/python && [ -x .venv/bin/pip ]; then
  exit 0
fi

python=${1:-$(find_python)}
if ! is_supported "$python"; then
  version=$("$python" --version 2>&1) || version="not available"
  echo "grabmdm needs Python 3.11 or later, but $python is $version." >&2
  echo "Install a newer Python, or name one: make run PYTHON=/path/to/python3.12" >&2
  exit 1
fi
"$python" -m venv --clear .venv
