#!/usr/bin/env bash
# Sets up stegkey-edge on a Jetson with JetPack 6.1 or later. Not yet run on one.
#
#   engines/setup.sh                 install into .venv, then build and check FP16 engines
#   engines/setup.sh --pack DIR      collect every wheel in DIR, for boards with no network
#   engines/setup.sh --offline DIR   install from DIR alone
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
venv=${VENV:-$root/.venv}
case "$#:${1:-}" in
  0: | 2:--pack | 2:--offline) ;;
  *) sed -n '4,6s/^#  *//p' "$0" >&2; exit 2 ;;
esac

# JetPack's TensorRT belongs to the system's Python, and a plain venv would hide it.
"${PYTHON:-/usr/bin/python3}" -m venv --system-site-packages "$venv"
# pycuda is built from source, and finds cuda.h by way of nvcc.
export PATH=$venv/bin:/usr/local/cuda/bin:$PATH
constraints=(--constraint "$root/engines/constraints.txt")
# The pip of JetPack 6 is from 2022.
[ "${1:-}" = --offline ] || pip install --upgrade pip

case "${1:-}" in
  --pack) exec pip wheel "${constraints[@]}" --wheel-dir "$2" "$root[jetson]" ;;
  --offline) pip install "${constraints[@]}" --no-index --find-links "$2" "stegkey-edge[jetson]" ;;
  *) pip install "${constraints[@]}" "$root[jetson]" ;;
esac

status=0
stegkey-edge build-engine --fp16 || status=$?
stegkey-edge doctor
exit $status
