#!/bin/sh
# Fills a folder with the libraries for a target, from Debian's packages. It changes nothing else, and needs no root.
# Headers are unpacked, and the rest is built from source packages.
# The target re2 is the one native library that every build needs; cmake/re2.cmake asks for it.
# Usage: fetch_libraries.sh re2|x86_64|aarch64|windows|macos|web FOLDER
set -eu

target=$1
mkdir -p "$2"
folder=$(realpath "$2")
project=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

headers="libcli11-dev libfast-float-dev libflatbuffers-dev libhwy-dev libprotozero-dev libxxhash-dev nlohmann-json3-dev"
all_sources="zlib fmtlib libjpeg-turbo libpng1.6 libzip re2 utf8proc"
toolchain=$project/cmake/toolchains/$target.cmake
case $target in
  re2)
    toolchain=
    binaries=
    sources=re2
    ;;
  x86_64 | windows | macos)
    binaries=$headers
    sources=$all_sources
    ;;
  aarch64)
    binaries=$headers
    sources="$all_sources googletest"
    ;;
  web)
    # Debian's Highway has no float64 for WebAssembly.
    binaries="$(echo "$headers" | sed s/libhwy-dev/libfmt-dev/)"
    sources="zlib libjpeg-turbo libpng1.6 re2 utf8proc"
    ;;
  *) echo "The target must be re2, x86_64, aarch64, windows, macos or web, found '$target'" >&2 && exit 2 ;;
esac

options_of() {
  case $1 in
    fmtlib) echo -DFMT_DOC=OFF -DFMT_TEST=OFF ;;
    libjpeg-turbo)
      echo -DENABLE_SHARED=OFF -DWITH_TURBOJPEG=OFF
      # Emscripten calls its processor x86.
      [ "$target" != web ] || echo -DWITH_SIMD=OFF
      ;;
    libpng1.6) echo -DPNG_SHARED=OFF -DPNG_TESTS=OFF -DPNG_EXECUTABLES=OFF ;;
    # NumPy's archives are stored or deflated, and never encrypted.
    libzip)
      printf ' -DENABLE_%s=OFF' BZIP2 COMMONCRYPTO GNUTLS LZMA MBEDTLS OPENSSL WINDOWS_CRYPTO ZSTD
      printf ' -DBUILD_%s=OFF' DOC EXAMPLES REGRESS TOOLS
      ;;
    # A program may have an RE2 of its own.
    re2) echo -DRE2_BUILD_TESTING=OFF -DCMAKE_CXX_VISIBILITY_PRESET=hidden ;;
  esac
}

# An apt of its own, on the system's Debian repositories, with their sources.
mkdir -p lists/partial
touch status
list_sources() {
  # shellcheck disable=SC2016
  apt-get "$@" indextargets --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' 'Origin: Debian' 'Identifier: Packages' |
    sort -u | sed 's/.*/deb &\ndeb-src &/' >sources.list
}
list_sources
if [ ! -s sources.list ]; then
  # Container images usually come without apt's lists.
  apt-get -qq -o Dir::State::lists="$work/lists" -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)" update || true
  list_sources -o Dir::State::lists="$work/lists" -o Dir::Cache="$work"
fi
[ -s sources.list ] || { echo "This needs Debian's repositories: run apt-get update on a Debian system" >&2 && exit 1; }
apt() {
  apt-get -qq -o Dir::State="$work" -o Dir::State::status="$work/status" -o Dir::Cache="$work" \
    -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=- -o APT::Sandbox::User="$(id -un)" \
    -o Acquire::Languages=none "$@"
}
apt update --error-on=any

# Some mirrors lack the sources of security updates.
unpack_source() {
  apt source --only-source "$1" >/dev/null && return
  echo "Warning: taking $1 from the point release, without its latest security update" >&2
  apt source --only-source "$1/$(. /etc/os-release && echo "$VERSION_CODENAME")" >/dev/null
}

# Debian's source leaves out RE2's generated tables.
make_re2_tables() {
  for helper in python3-six unicode-data; do
    apt download "$helper"
    dpkg-deb --extract "$helper"_*.deb tables
  done
  sed -i "s|/usr/share/unicode|$work/tables&|" "$1/unicode.py"
  perl "$1/make_perl_groups.pl" >"$1/perl_groups.cc"
  for table in casefold groups; do
    PYTHONPATH=tables/usr/lib/python3/dist-packages python3 "$1/make_unicode_$table.py" >"$1/unicode_$table.cc"
  done
}

# Its own CMake file cannot leave out the shared library, and Debian's source lacks files that it names.
describe_zlib() {
  cat >"$1/CMakeLists.txt" <<'END'
cmake_minimum_required(VERSION 3.22)
project(zlib C)
file(GLOB sources *.c)
add_library(z ${sources})
target_compile_definitions(z PRIVATE HAVE_HIDDEN HAVE_UNISTD_H)
install(TARGETS z)
install(FILES zconf.h zlib.h TYPE INCLUDE)
END
}

for package in $binaries; do
  apt download "$package"
  dpkg-deb --extract "$package"_*.deb "$folder"
done
# Those packages' own libraries are the host's.
[ -z "$binaries" ] || rm -rf "$folder/usr/lib"

if command -v ccache >/dev/null; then
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR="$work"
fi
for package in $sources; do
  echo "Building $package for $target"
  mkdir "$package"
  (cd "$package" && unpack_source "$package")
  source=$(echo "$package"/*/)
  [ "$package" != zlib ] || describe_zlib "$source"
  [ "$package" != re2 ] || make_re2_tables "$source/re2"
  # shellcheck disable=SC2046
  cmake -S "$source" -B "$package.build" -G Ninja --log-level=ERROR -Wno-dev -Wno-deprecated --no-warn-unused-cli \
    -DCMAKE_TOOLCHAIN_FILE="$toolchain" -DCMAKE_FIND_ROOT_PATH="$folder" -DZLIB_LIBRARY="$folder/usr/lib/libz.a" -DCMAKE_INSTALL_PREFIX="$folder/usr" \
    -DCMAKE_INSTALL_LIBDIR:PATH=lib -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS_RELEASE="-O2 -DNDEBUG -w" \
    -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG -w" \
    -DBUILD_SHARED_LIBS=OFF -DCMAKE_POSITION_INDEPENDENT_CODE=ON $(options_of "$package") >log
  cmake --build "$package.build" --target install >log || { cat log >&2 && exit 1; }
done
