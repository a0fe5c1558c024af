package main

func init() {
	mutants = append(mutants,
		mutant{"a volume stays with its claim", "prune/volume.go",
			`if err != nil || claim == nil {`, `if err != nil || claim == nil || true {`, "SharesTheFate/(kept|neither)"},
		mutant{"a member that becomes local configuration is kept", "internal/kit/local/local.go",
			`if l.has(member) {`, `if false {`, "LocalConfigIsSkipped"},
		mutant{"a prune that does not wait for readiness waits for the apply", "sync.go",
			` && allApplied(entries, p.set):`, `:`, "PruneWhenApplied"},
		mutant{"an erased receipt is restored", "internal/kit/store/store.go",
			`return s.Backups.Get(s.Parent.GetUID())`, "_, known = s.Backups.Get(s.Parent.GetUID())\n\treturn \"\", known", "ReplacingTheParent/the_running"},
		mutant{"a doubted Job is noted as the record comes back", "sync.go",
			`p.set.Annotations = p.store.Progress.Annotations(p.kit.setName)`, ``, "ReplacingTheParent/a_new"},
		mutant{"a token Secret follows its account", "waves/sort.go",
			"\tlinkNeeds(nodes)\n", ``, "TokenSecretsFollow"},
		mutant{"Owned deletes only for a current parent", "prune/owned.go",
			`if len(extra) > 0 {`, `if false {`, "./prune OwnedTakes"},
		mutant{"Owned deletes only what the parent controls", "prune/owned.go",
			` && metav1.IsControlledBy(child, parent)`, ` && metav1.IsControlledBy != nil`, "./prune OwnedTakes"},
	)
}
