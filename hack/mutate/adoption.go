package main

func init() {
	mutants = append(mutants, []mutant{
		{"the finalizer goes only when every member has its ownerRef", "internal/kit/collect/collect.go",
			`if i < 0 {`, `if true {`, "FinalizerGoesOnlyWhen"},
		{"a member that the collector would miss is refused", "internal/kit/collect/collect.go",
			`return refusals.Err()`, `return nil`, "CollectorWouldMiss"},
		{"a member that is not updated gets its ownerRef in any turn", "internal/converge/decide/decide.go",
			`case l.WrongOwnerRef:`, `case l.WrongOwnerRef && f.Turn == Due:`, "GetsItsOwnerRefInAnyTurn"},
		{"a stray child is read again before it is taken", "applyset/internal/takeover/inherited.go",
			`if live != nil && t.inherits(live) {`, `if live != nil {`, "ChangesHandsAfterTheList"},
		{"a stray child's kind is recorded before it is marked", "applyset/pass.go",
			`if err == nil && len(strays) > 0 {`, `if err == nil && len(strays) < 0 {`, "CrashThatFollowsItsMarking"},
		{"leftovers stay in a Pod template that does not change", "internal/converge/leftovers.go",
			`case changes && e.hasLeftovers(live):`, `case e.hasLeftovers(live):`, "KeepsItsLeftovers"},
	}...)
}
