package main

func init() {
	const (
		quota    = "./test/workloads UnlessNothingCanMutateIt/"
		leftover = "./test/workloads ALeftoverClaimGoes/"
	)
	mutants = append(mutants, []mutant{
		{"hand-over: a refused dry run is no proof", "prune/mutators.go",
			`webhook.MayReviewCreate(&all[i], set, namespace) {`, `webhook.MayReviewCreate(&all[i], set, namespace) && false {`,
			quota + "a_resize"},
		{"hand-over: nor is it for a recreate", "prune/successor.go",
			`admitted = successor`, `return "", nil`, quota + "a_recreate"},
		{"hand-over: webhooks that cannot be listed may exist", "prune/mutators.go",
			`return "the operator may not list the kind " + kind.name + " to rule out a change of its Pod template", nil`, `continue`,
			quota + "no_right"},
		{"hand-over: the update after the create is tried too", "prune/successor.go",
			`paths != "" {`, `false {`, "./test/workloads AdmissionWouldChange/in_updates"},
		{"hand-over: a recreate passes on leftover claims", "prune/claims.go",
			`if forGood {`, `if forGood || true {`, leftover + "in_a_teardown"},
		{"hand-over: only claims that were owned are noted", "internal/heir/heir.go",
			`!owns(old, &claim) || `, ``, leftover + "in_a_teardown"},
		{"hand-over: another parent's claims stay", "internal/heir/heir.go",
			`string(parent) + "/" + `, ``, leftover + "but_not"},
		{"hand-over: Grow's own apply is pinned to what was read", "workloads/grow.go",
			`rest.SetResourceVersion(r.live.GetResourceVersion())`, ``, "./workloads UndoesNoScale"},
	}...)
}
