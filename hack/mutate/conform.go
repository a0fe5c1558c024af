package main

func init() {
	const fresh, loss = "clustertest/internal/state/fresh.go", "clustertest/internal/state/loss.go"
	const inState = "./clustertest/internal/state "
	mutants = append(mutants,
		mutant{"Conform fails a value that an earlier spec asked for", fresh,
			`case stale, d.Shape == Missing:`, `case d.Shape == Missing:`, inState + "Unapplied"},
		mutant{"Conform lets a claim outlast a change", fresh,
			`case ClaimKind, "Job", "ControllerRevision":`, `case "Job", "ControllerRevision":`, inState + "Unapplied"},
		mutant{"Conform fails a claim that is made again", loss,
			`now != nil && now.GetUID() == obj.GetUID() &&`, `now != nil &&`, inState + "Harm"},
		mutant{"Conform wants no restart of a Pod that reloads", loss,
			`input != nil && o.replaced(id, want)`, `input != nil`, inState + "Harm"},
		mutant{"Conform fails a time that restarts Pods", "clustertest/internal/state/fields.go",
			` && a.GetGeneration() == b.GetGeneration()`, ``, inState + "SameButForTimes"},
	)
}
