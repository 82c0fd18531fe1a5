#!/bin/sh
# Makes the release packages in build/packages. `make dist` builds each platform, and then runs this.
# Usage: make_packages.sh PYTHON...
set -eu
cd "$(dirname "$0")/.."

version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' build/x86_64/CMakeCache.txt)
# No package appears until all are made.
work=$(mktemp -d "$PWD/build/packages.XXXXXX")
trap 'rm -rf "$work"' EXIT
draft=$work/draft
mkdir "$draft"

make_tarball() {
  name=ferrule-$version-linux-$1
  cmake --build "build/$1" --target ferrule_cli ferrule_ort ferrule_jar
  cmake --install "build/$1" --strip --prefix "$work/$name" >/dev/null
  tar --create --gzip --file "$draft/$name.tar.gz" --directory "$work" --owner 0 --group 0 --sort name "$name"
}

# Python's and NumPy's headers are the same for both processors, so the host's Python builds for either.
make_wheel() {
  tag=$("$2" -c 'import sys; print(sys.implementation.cache_tag)')
  SETUPTOOLS_EXT_SUFFIX=.$tag-$1-linux-gnu.so \
    "$2" -m pip wheel --quiet --no-deps --wheel-dir "$work/wheel" -C build-dir="build/wheel-$1-$tag" \
    -C cmake.define.CMAKE_TOOLCHAIN_FILE="$PWD/cmake/toolchains/$1.cmake" \
    -C cmake.define.CMAKE_FIND_ROOT_PATH="$PWD/build/libraries/$1" .
  wheel tags --remove --platform-tag "linux_$1" "$work"/wheel/*.whl >/dev/null
  auditwheel repair --wheel-dir "$draft" "$work"/wheel/*.whl
  rm -r "$work/wheel"
}

for processor in aarch64 x86_64; do
  make_tarball $processor
  for python; do make_wheel $processor "$python"; done
done

jar=$draft/ferrule-$version.jar
cp build/x86_64/java/ferrule.jar "$jar"
for platform in aarch64 windows macos; do
  cmake --build build/$platform --target ferrule_jni
  jar --update --file "$jar" -C build/$platform/java/resources ferrule/native
done
# These hold parts of their own compilers' libraries.
mkdir "$work/META-INF"
for platform in windows macos; do cp build/$platform/NOTICES.txt "$work/META-INF/NOTICES-$platform.txt"; done
jar --update --file "$jar" -C "$work" META-INF
for part in sources javadoc; do cp "build/x86_64/java/ferrule-$part.jar" "$draft/ferrule-$version-$part.jar"; done

mkdir -p build/packages
rm -f build/packages/ferrule-[0-9]*
mv "$draft"/* build/packages
ls -l build/packages
