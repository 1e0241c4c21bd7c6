#!/bin/sh
# Usage: install-linter.sh PATH
# Builds the pinned golangci-lint at PATH, unless it is there.
set -eu
version=2.15.0

if ! "$1" version 2>/dev/null | grep -Eq "version v?$version "; then
	echo "Installing golangci-lint $version into $(dirname "$1")"
	GOBIN=$(dirname "$1") go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
fi
