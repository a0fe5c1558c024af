#!/usr/bin/env bash
# Compares the working tree's public API with that of a git ref, and fails on an
# incompatible change.
#
# Usage, from the module's root: hack/apidiff.sh REF
set -euo pipefail

hack=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source=hack/lib.sh
source "$hack/lib.sh"

ref=${1:-}
[[ -n $ref ]] || die "usage: make apidiff REF=<git ref>"
commit=$(git rev-parse --verify --quiet "$ref^{commit}") || die "$ref is not a git ref"
apidiff=$("$hack/tool.sh" apidiff)
module=$(go list -m)

work=$(mktemp -d)
mkdir "$work/old" "$work/new"
git archive "$commit" | tar -xf - -C "$work/old"
git ls-files -z --cached --others --exclude-standard |
	while IFS= read -r -d '' file; do [[ ! -e $file ]] || printf '%s\0' "$file"; done |
	tar -cf - --null -T - | tar -xf - -C "$work/new"

for tree in old new; do
	# Examples and tools are no part of the promise; apidiff skips internal/ itself.
	rm -rf "$work/$tree/examples" "$work/$tree/hack"
	(cd "$work/$tree" && "$apidiff" -m -w "$work/$tree.api" "$module")
done

"$apidiff" -m "$work/old.api" "$work/new.api" | tee "$work/report"
# apidiff exits with 0 whatever it finds.
! grep -q '^Incompatible changes' "$work/report" || die "The API is not compatible with $ref."
say "The API is compatible with $ref."
