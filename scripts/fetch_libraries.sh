#!/bin/sh
# Fills a folder with the libraries for a target, from Debian's packages. It changes nothing else, and needs no root.
# What Debian has no static form of for that target is built from its source package.
# Usage: fetch_libraries.sh native|aarch64|windows FOLDER
set -eu

target=$1
mkdir -p "$2"
folder=$(realpath "$2")
project=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

headers="libcli11-dev libhwy-dev libprotozero-dev nlohmann-json3-dev"
architecture=$(dpkg --print-architecture)
toolchain=$project/cmake/toolchains/$target.cmake
case $target in
  native)
    toolchain=
    binaries=
    sources="fmtlib libzip"
    ;;
  aarch64)
    architecture=arm64
    binaries="$headers libgmock-dev libgtest-dev libjpeg62-turbo-dev libpcre2-dev libpng-dev libutf8proc-dev zlib1g-dev"
    sources="fmtlib libzip"
    ;;
  windows)
    binaries="$headers libz-mingw-w64-dev"
    sources="fmtlib libjpeg-turbo libpng1.6 libzip pcre2 utf8proc"
    ;;
  *) echo "The target must be native, aarch64 or windows, found '$target'" >&2 && exit 2 ;;
esac

options_of() {
  case $1 in
    fmtlib) echo -DFMT_DOC=OFF -DFMT_TEST=OFF ;;
    libjpeg-turbo) echo -DENABLE_SHARED=OFF -DWITH_TURBOJPEG=OFF ;;
    libpng1.6) echo -DPNG_SHARED=OFF -DPNG_TESTS=OFF -DPNG_EXECUTABLES=OFF ;;
    # NumPy's archives are stored or deflated, and never encrypted.
    libzip)
      printf ' -DENABLE_%s=OFF' BZIP2 COMMONCRYPTO GNUTLS LZMA MBEDTLS OPENSSL WINDOWS_CRYPTO ZSTD
      printf ' -DBUILD_%s=OFF' DOC EXAMPLES REGRESS TOOLS
      ;;
    pcre2) echo -DPCRE2_BUILD_PCRE2GREP=OFF -DPCRE2_BUILD_TESTS=OFF ;;
  esac
}

# An apt of its own, on the system's Debian repositories, with their sources and the target's architecture.
mkdir -p lists/partial
touch status
# shellcheck disable=SC2016
apt-get indextargets --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' 'Origin: Debian' 'Identifier: Packages' | sort -u |
  sed 's/.*/deb &\ndeb-src &/' >sources.list
[ -s sources.list ] || { echo "This needs Debian's repositories: run apt-get update on a Debian system" >&2 && exit 1; }
apt() {
  apt-get -qq -o Dir::State="$work" -o Dir::State::status="$work/status" -o Dir::Cache="$work" \
    -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=- -o APT::Sandbox::User="$(id -un)" \
    -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" -o Acquire::Languages=none "$@"
}
apt update --error-on=any

# Some mirrors lack the sources of security updates.
unpack_source() {
  apt source --only-source "$1" >/dev/null && return
  echo "Warning: taking $1 from the point release, without its latest security update" >&2
  apt source --only-source "$1/$(. /etc/os-release && echo "$VERSION_CODENAME")" >/dev/null
}

for package in $binaries; do
  apt download "$package"
  dpkg-deb --extract "$package"_*.deb "$folder"
done
# One folder of headers and one of libraries, wherever Debian has them for the target.
case $target in
  aarch64) cp -r "$folder"/usr/include/aarch64-linux-gnu/. "$folder/usr/include" ;;
  windows) cp -r "$folder"/usr/x86_64-w64-mingw32/. "$folder/usr" && rm "$folder"/usr/lib/*.dll.a ;;
esac
find "$folder" -name '*.so' -delete

for package in $sources; do
  echo "Building $package for $target"
  mkdir "$package"
  (cd "$package" && unpack_source "$package")
  source=$(echo "$package"/*/)
  # shellcheck disable=SC2046
  cmake -S "$source" -B "$package.build" -G Ninja --log-level=ERROR -Wno-dev -Wno-deprecated --no-warn-unused-cli \
    -DCMAKE_TOOLCHAIN_FILE="$toolchain" -DCMAKE_FIND_ROOT_PATH="$folder" -DCMAKE_INSTALL_PREFIX="$folder/usr" \
    -DCMAKE_INSTALL_LIBDIR:PATH=lib -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS_RELEASE="-O2 -DNDEBUG -w" \
    -DBUILD_SHARED_LIBS=OFF -DCMAKE_POSITION_INDEPENDENT_CODE=ON $(options_of "$package") >log
  cmake --build "$package.build" --target install >log || { cat log >&2 && exit 1; }
  install -D -m 644 "$source/debian/copyright" "$folder/usr/share/doc/$package/copyright"
done
