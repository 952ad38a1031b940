#!/usr/bin/env bash
# Builds the wheel, installs it as a user would, with no constraints, and tries it: first alone,
# and then beside the extras. The argument is the Python to use.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/../.." && pwd)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
unset PYTHONPATH
export NEARSHOT_CACHE=$folder/cache

"$1" -m venv venv
venv/bin/python -m pip wheel --quiet --no-deps "$checkout"
wheel=$(echo nearshot-*.whl)
cp -r "$checkout/examples" "$checkout/tests/installed/jobs.py" .
rm -f examples/*.labels.sqlite*

venv/bin/python -m pip install --quiet "./$wheel"
venv/bin/python jobs.py core
venv/bin/python -m pip install --quiet "./${wheel}[text,images]"
venv/bin/python jobs.py core extras
venv/bin/python -m pip freeze | grep -E '^(numpy|onnxruntime|polars|tokenizers|torch|transformers)='
