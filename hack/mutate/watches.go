package main

func init() {
	const set, index, pruner = "applyset/internal/cache/set.go", "applyset/internal/cache/index.go", "applyset/internal/inventory/pruner.go"
	mutants = append(mutants,
		mutant{"a watch that has not shown our write names nothing", set,
			`if !index.hasShown(e, index.member(at, ref.Name)) {`, `if _, _ = ref, e; false {`, "SilentWatchNamesNothing"},
		mutant{"a watch proves absence only for what we deleted", set,
			`return e.Deleted //`, `return true //`, "LeavesTheWatchIsNotTaken"},
		mutant{"a watch that misses members is not taken as complete", index,
			` && !x.incomplete.Has(at)`, ``, "WatchCannotSee"},
		mutant{"the finalizer goes only after a live list", pruner,
			`proveAbsence && len(l.members) == 0 && !g.Wanted() {`, `proveAbsence && func() bool { l.live = true; return false }() {`, "DoesNotLetTheFinalizerGo"},
		mutant{"a delete from the watch confirms the parent", pruner,
			`return obj.GetResourceVersion() != "" &&`, `return false &&`, "StaleParentPrunesNothing"},
		mutant{"deleting a Namespace takes live lists of the whole scope", pruner,
			`everything = everything || l.Kind == object.Namespace || l.Kind == object.CRD`, ``, "NamespaceIsNotDeletedOnAWatchsWord"},
		mutant{"a summary hides no drift", "applyset/internal/notes/summary.go",
			`if !s.Fields.Matches(`, `if false && !s.Fields.Matches(`, "RestartCostsTheSame"},
		mutant{"a watch that outlasts its stream is given up", "internal/stream/stream.go",
			`context.WithTimeout(ctx, l.Limits.Stream+l.Limits.Stream/10)`, `context.WithCancel(ctx)`, "./applyset SilentWatch/when_it"},
		mutant{"a watch that does not show our write is given up", "internal/stream/stream.go",
			`l.Behind(now) > l.Limits.Behind`, `l.Behind(now) < 0`, "./applyset SilentWatch/when_our"},
	)
}
