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
source_version=$(sed -n 's|.*k8s\.io/kubernetes v\([0-9.]*\).*|\1|p' "$hack/controlplane/go.mod")
root=$cache/kubernetes

complete() {
	[[ -x $1/etcd && -x $1/kube-apiserver && -x $1/kube-controller-manager ]]
}

from_conda() {
	local version=$1
	conda_install "$root/$version" "etcd kube-apiserver kube-controller-manager kubectl" \
		"kubernetes-server=$version" "kubernetes-client=$version" etcd
}

# retarget points the copied build module at another Kubernetes release.
retarget() {
	local version=$1 staging
	staging=$(go mod download -json "k8s.io/kubernetes@v$version" | sed -n 's|.*"GoMod": "\(.*\)".*|\1|p')
	[[ -f $staging ]] || die "there is no Kubernetes $version to build"
	{
		sed -n '/^module /p; /^go /p; /^tool (/,/^)/p' go.mod
		echo "require k8s.io/kubernetes v$version"
		sed -n "s|^[[:space:]]*\(k8s\.io/[^ ]*\) => \./staging/.*|replace \1 => \1 v0.${version#*.}|p" "$staging"
	} >go.mod.new
	mv go.mod.new go.mod
	go mod tidy
}

from_source() {
	local version=$1 minor ldflags="-s -w" pkg
	say "Building Kubernetes $version and etcd from source: about 10 minutes on 2 cores, once."
	stage
	mkdir "$work/src" "$work/bin"
	cp "$hack"/controlplane/go.{mod,sum} "$work/src"

	# Unless the linker sets a version, the programs report v0.0.0.
	minor=${version#*.}
	for pkg in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
		ldflags+=" -X $pkg.gitVersion=v$version -X $pkg.gitMajor=${version%%.*} -X $pkg.gitMinor=${minor%%.*}"
	done
	(
		cd "$work/src"
		export CGO_ENABLED=0 GOWORK=off
		[[ $version == "$source_version" ]] || retarget "$version"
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
