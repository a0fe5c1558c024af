#!/usr/bin/env bash
# Prints a directory that holds etcd, kube-apiserver and kube-controller-manager,
# and installs them first (with kubectl) if need be.
#
# Usage: hack/assets.sh [KUBERNETES_VERSION]
#
# Without a version it takes, in this order: KUBEBUILDER_ASSETS, conda-forge's
# build, a build from source. With a version it ignores KUBEBUILDER_ASSETS.
set -euo pipefail

hack=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=hack/lib.sh
source "$hack/lib.sh"

conda_version=1.34.3
source_version=1.37.2 # as in controlplane/go.mod
root=$cache/kubernetes

complete() {
	[[ -x $1/etcd && -x $1/kube-apiserver && -x $1/kube-controller-manager ]]
}

from_conda() {
	local version=$1
	conda_install "$root/$version" "etcd kube-apiserver kube-controller-manager kubectl" \
		"kubernetes-server=$version" "kubernetes-client=$version" etcd
}

# write_module puts a module that builds this version in the current directory.
# hack/controlplane is the pinned one. Any other is resolved now, as is that one
# when this script runs from the module cache, which leaves out nested modules.
write_module() {
	local version=$1 upstream
	if grep -qsFw "k8s.io/kubernetes v$version" "$hack/controlplane/go.mod"; then
		cp "$hack"/controlplane/go.{mod,sum} .
		return
	fi
	upstream=$(go list -m -f '{{.GoMod}}' "k8s.io/kubernetes@v$version") || die "There is no Kubernetes $version to build."
	go mod init controlplane
	{
		echo "require k8s.io/kubernetes v$version"
		printf 'tool %s\n' go.etcd.io/etcd/server/v3 k8s.io/kubernetes/cmd/{kube-apiserver,kube-controller-manager,kubectl}
		sed -n "s|^[[:space:]]*\(k8s\.io/[^ ]*\) => \./staging/.*|replace \1 => \1 v0.${version#*.}|p" "$upstream"
	} >>go.mod
	go mod tidy
}

from_source() {
	local version=$1 minor ldflags="-s -w" pkg
	say "Building Kubernetes $version and etcd from source: about 10 minutes on 2 cores, once."
	stage
	mkdir "$work/src" "$work/bin"

	# Unless the linker sets a version, the programs report v0.0.0.
	minor=${version#*.}
	for pkg in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
		ldflags+=" -X $pkg.gitVersion=v$version -X $pkg.gitMajor=${version%%.*} -X $pkg.gitMinor=${minor%%.*}"
	done
	(
		cd "$work/src"
		export CGO_ENABLED=0 GOWORK=off
		write_module "$version"
		go build -buildvcs=false -ldflags "$ldflags" -o "$work/bin/" tool
	) >&2
	mv "$work/bin/server" "$work/bin/etcd"
	publish "$root/$version"
}

if [[ $# -gt 0 ]]; then
	version=${1#v}
	[[ $# -eq 1 && $version =~ ^1\.[0-9]+\.[0-9]+$ ]] || die "usage: hack/assets.sh [VERSION], with a version such as $conda_version"
	complete "$root/$version" || from_conda "$version" || true
	complete "$root/$version" || from_source "$version"
	echo "$root/$version"
	exit
fi

if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
	if complete "$KUBEBUILDER_ASSETS"; then
		(cd "$KUBEBUILDER_ASSETS" && pwd)
		exit
	fi
	say "Ignoring KUBEBUILDER_ASSETS: $KUBEBUILDER_ASSETS lacks etcd, kube-apiserver or kube-controller-manager."
fi

version=$conda_version
complete "$root/$version" || from_conda "$version" || version=$source_version
complete "$root/$version" || from_source "$version"

# Package clustertest follows this link, so that a plain `go test` works.
[[ $(readlink "$root/default") == "$version" ]] || ln -sfn "$version" "$root/default"
echo "$root/$version"
