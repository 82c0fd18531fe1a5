#!/bin/sh
# Serves web/example, from a copy in the build folder. Arguments go to Vite.
set -eu
cd "$(dirname "$0")/.."

copy=build/web-example
rm -rf "$copy/node_modules/onnxruntime-web" "$copy/node_modules/.vite"
mkdir -p "$copy/public"
cp web/example/* "$copy"
cp build/packages/ferrule-web-*.tgz "$copy/ferrule-web.tgz"
cp build/silero/silero_vad/data/silero_vad.onnx "$copy/public"
cd "$copy"
npm install --silent --no-package-lock --no-audit --no-fund
exec node_modules/.bin/vite "$@"
