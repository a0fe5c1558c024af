#!/usr/bin/env bash
# Runs a command against another controller-runtime, and leaves go.mod alone.
#
# Usage, from the module's root: hack/with-controller-runtime.sh VERSION COMMAND...
set -euo pipefail

# shellcheck source=hack/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

[[ $# -ge 2 ]] || die "usage: hack/with-controller-runtime.sh VERSION COMMAND..."
version=$1
shift

work=$(mktemp -d)
cp go.mod go.sum "$work"
GOFLAGS="$(go env GOFLAGS) -modfile=$work/go.mod"
export GOFLAGS GOWORK=off
go get "sigs.k8s.io/controller-runtime@$version"
go mod tidy
"$@"
