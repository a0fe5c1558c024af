package main

func init() {
	mutants = append(mutants, []mutant{
		{"the finalizer goes only when every member has its ownerRef", "collect.go",
			`case wrong == nil:`, `case true:`, "FinalizerGoesOnlyWhen"},
		{"a member that the collector would miss is refused", "collect.go",
			`return refusals.Err()`, `return nil`, "CollectorWouldMiss"},
		{"a member that is no longer kept gets its ownerRef in any turn", "applyset/internal/decide/decide.go",
			`case l.WrongOwnerRef:`, `case l.WrongOwnerRef && f.Turn == Due:`, "KeepMarkerTakesOneSync"},
		{"a stray child is read again before it is taken", "applyset/takeover.go",
			`if live != nil && t.inherits(live) {`, `if live != nil {`, "ChangesHandsAfterTheList"},
		{"a stray child's kind is recorded before it is marked", "applyset/takeover.go",
			`return t.parent.write(ctx, wide, "", t.hooks.Annotations)`, `return nil`, "CrashThatFollowsItsMarking"},
		{"leftovers stay in a Pod template that does not change", "applyset/leftovers.go",
			`case changes && held:`, `case held:`, "KeepsItsLeftovers"},
	}...)
}
