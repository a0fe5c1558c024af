#!/usr/bin/env bash
# Prints the packages that have tests, and whose tests start no control plane.
#
# Usage, from the module's root: hack/fast-packages.sh
set -euo pipefail

# A test gets a control plane from one of these packages, or from one of these functions of internal/rig.
packages='/(clustertest|envtest|exampletest|kitrig)( |$)'
functions='rig\.(Main|Start|Envtest)'

format='{{if or .TestGoFiles .XTestGoFiles}}{{.Dir}}|{{.ImportPath}}|{{join .Imports " "}} {{join .TestImports " "}} {{join .XTestImports " "}}{{end}}'
go list -f "$format" ./... | while IFS='|' read -r dir package imports; do
	[[ $imports =~ $packages ]] || grep -qE "$functions" "$dir"/*_test.go || echo "$package"
done
