package main

func init() {
	mutants = append(mutants,
		mutant{"only a kind that is absent in every version is skipped", "applyset/internal/members/optional.go",
			`t.absence = l.confirmAbsence(ctx, gk)`, `t.absence = polled`, "AbsentInEveryVersion"},
		mutant{"a skipped object is desired whatever its scope", "applyset/internal/members/optional.go",
			`l.byRef[ref] = m`, `_ = ref`, "WronglyTakenForAbsent"},
	)
}
