package main

func init() {
	mutants = append(mutants, []mutant{
		{"the finalizer goes only when every member has its ownerRef", "collect.go",
			`case wrong == nil:`, `case true:`, "FinalizerGoesOnlyWhen"},
		{"a member that the collector would miss is refused", "collect.go",
			`return refusals.Err()`, `return nil`, "CollectorWouldMiss"},
		{"a member that is not updated gets its ownerRef in any turn", "applyset/internal/decide/decide.go",
			`case l.WrongOwnerRef:`, `case l.WrongOwnerRef && f.Turn == Due:`, "GetsItsOwnerRefInAnyTurn"},
		{"a stray child is read again before it is taken", "applyset/takeover.go",
			`if live != nil && t.inherits(live) {`, `if live != nil {`, "ChangesHandsAfterTheList"},
		{"a stray child's kind is recorded before it is marked", "applyset/takeover.go",
			`return t.extendRecord(ctx, pairs, "")`, `return nil`, "CrashThatFollowsItsMarking"},
		{"leftovers stay in a Pod template that does not change", "applyset/leftovers.go",
			`case changes && held:`, `case held:`, "KeepsItsLeftovers"},
	}...)
}
