#!/usr/bin/env bash
# Tests and times ferrule's CUDA backend on this machine's GPU. It needs no network, and writes only into this folder.
# Usage: ./run.sh [tests] [sanitizer] [benchmark] [-- ARGUMENTS OF THE BENCHMARK]. By default it does all three.
set -uo pipefail
cd "$(dirname "$0")" || exit
python=${PYTHON:-python3}

steps=()
while [[ $# -gt 0 && $1 != -- ]]; do steps+=("$1") && shift; done
[[ $# -eq 0 ]] || shift
[[ ${#steps[@]} -gt 0 ]] || steps=(tests sanitizer benchmark)

wanted=$(<python-version)
if ! "$python" -c "import sys; sys.exit('%d.%d' % sys.version_info[:2] != '$wanted')"; then
  echo "This kit is for Python $wanted. Set PYTHON to such an interpreter." >&2
  exit 2
fi
for archive in archives/*; do
  [[ -d unpacked/${archive##*/} ]] || "$python" -m zipfile -e "$archive" "unpacked/${archive##*/}" || exit
done
# The machine's own NumPy comes first, since its PyTorch may need that one.
for folder in "$PWD"/unpacked/*; do
  [[ ${folder##*/} == numpy-* ]] && "$python" -c "import numpy" 2>/dev/null || PYTHONPATH=$folder${PYTHONPATH:+:$PYTHONPATH}
done
export PYTHONPATH
cd unpacked/tests.zip || exit
export FERRULE_MODELS=$PWD/models
"$python" -c "import ferrule; print('Providers:', ferrule.get_available_providers()); assert ferrule.get_device() == 'GPU'" || exit

tests() { "$python" -m pytest -q -p no:cacheprovider tests/cuda; }
sanitizer() {
  command -v compute-sanitizer >/dev/null || { echo "compute-sanitizer is not installed, so it was NOT run" && return; }
  for tool in memcheck racecheck synccheck; do
    compute-sanitizer --tool $tool --error-exitcode 1 "$python" -m pytest -q -p no:cacheprovider \
      tests/cuda/test_cuda_models.py tests/cuda/test_cuda_operators.py -k "not test_node" || return
  done
}
benchmark() { "$python" -m bench.gpu "${arguments[@]}"; }

arguments=("$@")
failed=()
for step in "${steps[@]}"; do
  case $step in
    tests | sanitizer | benchmark) "$step" 2>&1 | tee "../../$step.log" || failed+=("$step") ;;
    *) echo "Expected tests, sanitizer or benchmark, found '$step'." >&2 && exit 2 ;;
  esac
done
[[ ${#failed[@]} -eq 0 ]] || { echo "Failed: ${failed[*]}" && exit 1; }
