#!/bin/sh
# Packs the modules in build/web as an npm package. `make web` builds those, and then runs this.
set -eu
cd "$(dirname "$0")/.."

package=build/web/package
rm -rf "$package"
mkdir -p "$package/dist" build/packages
web/node_modules/.bin/tsc --project web --outDir "$package/dist"
cp build/web/modules/* "$package/dist"
cp web/package.json "$package"
cp docs/web.md "$package/README.md"
cp build/web/NOTICES.txt "$package"
cd "$package"
npm pkg delete devDependencies scripts prettier
npm pack --silent --pack-destination ../../packages
