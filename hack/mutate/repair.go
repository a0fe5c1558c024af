package main

func init() {
	mutants = append(mutants,
		mutant{"what a patch can reach is not recreated", "internal/converge/decide/decide.go",
			`case !l.NoPatch:`, `case false:`, "./test/converge StrategyChanges"},
		mutant{"a failed dry run does not rule out a patch", "internal/inplace/search.go",
			`cmp.Or(s.failure, first.err)`, `first.err`, "./test/converge DryRunThatFails"},
		mutant{"a patch is pinned to the object that was judged", "internal/inplace/inplace.go",
			`= c.Live.GetUID(), c.Live.GetResourceVersion(), entries`, `= "", "", entries`, "./test/converge RepairIsPinned"},
		mutant{"a replacement is validated without the ports that are held", "internal/inplace/replacement.go",
			`err = create(withoutHeldPorts(fresh, live))`, `err = nil`, "./test/converge PortsThatItHolds"},
		mutant{"a replacement that asks for more must fit the quota", "internal/inplace/quota.go",
			`x.Cmp(y) <= 0`, `(x.Cmp(y) <= 0 || !y.IsZero())`, "./test/converge FullQuota"},
		mutant{"a cluster IP that is taken over is not a dropped one", "internal/fields/fold.go",
			`set.RecursiveDifference(neverTaken(live))`, `set`, "./test/converge AdoptedHeadless"},
		mutant{"an upgrade does not correct text in a Pod template", "internal/converge/body.go",
			`body.KeepFolded(u.Object, live.Object)`, `_ = body.KeepFolded`, "./test/converge UpgradeRuns"},
	)
}
