package main

func init() {
	mutants = append(mutants,
		mutant{"only a kind that is absent in every version is skipped", "applyset/optional.go",
			`t.absence = o.confirm(ctx, gk)`, `t.absence = polled`, "AbsentInEveryVersion"},
		mutant{"a skipped object is desired whatever its scope", "applyset/optional.go",
			`o.desired.byRef[ref] = m`, `_ = ref`, "WronglyTakenForAbsent"},
	)
}
