#!/bin/sh
# Makes the release packages in build/packages. `make dist` installs what this needs, and then runs it.
set -eu
cd "$(dirname "$0")/.."

packages=$PWD/build/packages
notices=$PWD/build/NOTICES.txt
rm -rf "$packages"
python scripts/print_notices.py >"$notices"

cmake --preset dist
cmake --build --preset dist
version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' build/dist/CMakeCache.txt)

name=ferrule-$version-linux-$(uname -m)
rm -rf "build/dist/$name"
cmake --install build/dist --strip --prefix "build/dist/$name"

# The packages appear together, or not at all.
draft=$(mktemp -d "$PWD/build/dist/packages.XXXXXX")
tar --create --gzip --file "$draft/$name.tar.gz" --directory build/dist --owner 0 --group 0 --sort name "$name"
cp build/dist/java/ferrule.jar "$draft/ferrule-$version.jar"

# With the compiler that CMake picks, ccache has the engine's objects already.
CXX=${CXX:-c++} pip wheel --quiet --no-deps --wheel-dir "$draft" -C build-dir=build/dist-wheel \
  -C cmake.define.CMAKE_LIBRARY_PATH="$PWD/build/libraries/native/usr/lib" -C cmake.define.FERRULE_NOTICES="$notices" .

chmod 755 "$draft"
mv "$draft" "$packages"
ls -l "$packages"
