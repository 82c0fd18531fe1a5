#!/usr/bin/env bash
# Runs clang-tidy on the given files: run_clang_tidy.sh BUILD_FOLDER JOBS FILE...
# Half of its time would go to parsing the same headers, and it cannot read GCC's precompiled ones. So Clang makes its
# own, which it finds by their name beside those of CMake.
set -euo pipefail
build=$1 jobs=$2
shift 2
# With SINCE, it leaves out each file that is as it was in that commit, and whose own header is too.
if [ -n "${SINCE:-}" ] && git cat-file -e "$SINCE" 2>/dev/null; then
  changed=$({ git diff --name-only "$SINCE" && git ls-files --others --exclude-standard; } | sed 's/\.h$/.cpp/')
  mapfile -t files < <(printf '%s\n' "$@" | grep -Fx -f <(echo "$changed"))
  [ ${#files[@]} -gt 0 ] || exit 0
  set -- "${files[@]}"
fi
made=()
trap 'rm -f "${made[@]}"' EXIT

precompile() {
  local header=$build/$1/cmake_pch.hxx
  made+=("$header.pch")
  printf '#include "%s"\n' "$PWD/$header" "${@:4}" >"$header.tidy.h"
  clang++-22 -std=c++20 "$2" "$3" -DNDEBUG -fvisibility=hidden -fvisibility-inlines-hidden -Iinclude -Isrc -Itests \
    -fpch-instantiate-templates -x c++-header "$header.tidy.h" -o "$header.pch"
}

precompile src/CMakeFiles/ferrule_base.dir -O2 -fPIC ops/builder.h ops/operator.h
precompile src/CMakeFiles/ferrule_cuda.dir -Os -fPIC ops/operator.h
precompile tests/CMakeFiles/engine_tests.dir -O0 -fPIE support/test_model.h
printf '%s\n' "$@" | xargs -P "$jobs" -n 1 clang-tidy-22 -p "$build" --quiet
