#!/usr/bin/env bash
# Prints the path of a pinned development tool, and installs it first if need be.
#
# Usage: hack/tool.sh golangci-lint|apidiff
set -euo pipefail

# shellcheck source=hack/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

tool=${1:-}
case $tool in
golangci-lint) version=2.12.2 package=github.com/golangci/golangci-lint/v2/cmd/golangci-lint conda=yes ;;
apidiff) version=0.0.0-20261211212107-2c960c75c82f package=golang.org/x/exp/cmd/apidiff conda= ;;
*) die "usage: hack/tool.sh golangci-lint|apidiff" ;;
esac
dir=$cache/tools/$tool-$version

if [[ ! -x $dir/$tool && $conda ]]; then
	conda_install "$dir" "$tool" "$tool=$version" || true
fi
if [[ ! -x $dir/$tool ]]; then
	say "Building $tool $version from source, once."
	stage
	GOFLAGS='' GOBIN=$work/bin go install "$package@v$version" >&2
	publish "$dir"
fi
echo "$dir/$tool"
