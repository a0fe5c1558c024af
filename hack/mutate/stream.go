package main

func init() {
	const loop, absent = "internal/stream/stream.go", "applyset/internal/absent/absent.go"
	const guard, deadline = "internal/direct/guard.go", "internal/direct/deadline.go"
	mutants = append(mutants,
		mutant{"a watch that is never answered is given up", loop,
			`time.AfterFunc(l.Limits.Open, cancel)`, `time.AfterFunc(time.Hour, cancel)`, "OptionalKindArrivesThough"},
		mutant{"a list that stalls is given up", loop,
			"case <-stalled.C:\n\t\treturn \"\", ErrStalled\n", ``, "./internal/stream ListMayTake"},
		mutant{"a stream that ends at once is not opened again at once", loop,
			`case time.Since(opened) < shortestStream:`, `case time.Since(opened) < 0:`, "./internal/stream WhyALoopEnds"},
		mutant{"a stream with no list is not resumed", loop,
			"if l.List != nil {\n", "if true {\n", "./internal/stream WithoutAList"},
		mutant{"an unanswered watch on CRDs is followed by a lookup", absent,
			`wasOpen || errors.Is(`, `wasOpen && errors.Is(`, "./applyset/internal/absent NeverAnswered"},
		mutant{"a watch that has failed backs off", "applyset/internal/watch/pool.go",
			` || !forbidden && last.Waiting()`, ``, "./applyset/internal/watch BacksOff"},
		mutant{"a parent that returns to the cache is tracked again", "inputs/store.go",
			`s.deleted.Delete(p)`, ``, "./inputs ReturnsToTheCache"},
		mutant{"a parent that returns to the cache is woken", "inputs/store.go",
			`s.wake(p, 0)`, ``, "./inputs ReturnsToTheCache"},
		mutant{"a parent whose departure is heard of late is woken", "applyset/source.go",
			`if t.hearsOfDeletion(ctx, ref, parent.GetUID()) {`, `if false {`, "./applyset DepartureIsHeardOfLate"},
		mutant{"a source waits for the parent's CRD", "internal/direct/informer.go",
			`if !meta.IsNoMatchError(err) {`, `if meta.IsNoMatchError(err) || true {`, "./inputs WaitsForTheParentsCRD"},
		mutant{"a parent that was made again unseen counts as gone", "internal/direct/informer.go",
			"\t\t\tgone(before)\n", ``, "./internal/direct MadeAgain"},
		mutant{"a kind is looked up outside the client's lock", guard,
			`!used || g.calls.stuck()`, `!used && false`, "UnansweredDiscovery"},
		mutant{"a call that ignores its context is left behind", deadline,
			`case <-time.After(grace):`, `case <-time.After(time.Hour):`, "./internal/direct StuckMapper"},
		mutant{"a mapper that is stuck is waited for only once", "internal/direct/mapper.go",
			`if m.lookups.stuck() {`, `if false {`, "./internal/direct StuckMapper"},
		mutant{"a burst of events is followed by one more wake-up", "applyset/internal/watch/watcher.go",
			`w.pool.echoes.schedule(set, w.pool.wakeAgain)`, ``, "LastReconcileSees"},
	)
}
