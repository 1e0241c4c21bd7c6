#!/bin/sh
# Builds an archive of the command for each system in dist/, with checksums.
# TARGETS narrows the list, as in TARGETS=linux/amd64.
set -eu
cd "$(dirname "$0")/.."

version=$(git describe --tags --always --dirty 2>/dev/null || echo devel)
targets=${TARGETS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}

rm -rf dist
for target in $targets; do
	name=interlock_${version}_${target%/*}_${target#*/}
	mkdir -p "dist/$name"
	GOOS=${target%/*} GOARCH=${target#*/} CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o "dist/$name/" ./cmd/interlock
	cp docs/cli.md "dist/$name/"
	if [ -f LICENSE ]; then cp LICENSE "dist/$name/"; fi
	tar -C dist -czf "dist/$name.tar.gz" "$name"
	rm -r "dist/${name:?}"
	echo "dist/$name.tar.gz"
done

cd dist
if command -v sha256sum >/dev/null; then sha256sum -- *.tar.gz; else shasum -a 256 -- *.tar.gz; fi >SHA256SUMS
