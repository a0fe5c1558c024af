package search

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

// shrink leaves out steps, and then single keys of the spec, for as long as the history still fails or until ctx ends.
func shrink(ctx context.Context, steps []string, fails func(ctx context.Context, steps []string) bool) []string {
	for size := max(len(steps)/3, 1); ctx.Err() == nil; {
		cuts := cutsOf(steps, size)
		harmless := make([]bool, len(cuts))
		var tries errgroup.Group
		tries.SetLimit(sideBySide)
		for i, c := range cuts {
			tries.Go(func() error {
				harmless[i] = ctx.Err() == nil && fails(ctx, without(steps, c))
				return nil
			})
		}
		_ = tries.Wait() // none returns an error
		var all []cut
		for i, c := range cuts {
			if harmless[i] {
				all = append(all, c)
			}
		}
		// Cuts that do no harm alone mostly do none together.
		for len(all) > 1 && !fails(ctx, without(steps, all...)) {
			all = all[:len(all)/2]
		}
		steps = without(steps, all...)
		if len(all) == 0 && size == 0 {
			break
		}
		if len(all) == 0 || size > 1 {
			size /= 2
		}
	}
	return steps
}

// cut is a range of steps, or one assignment of a step.
type cut struct {
	from, to   int
	assignment string
}

// cutsOf returns the ranges of a size. The size 0 gives the assignments.
func cutsOf(steps []string, size int) (cuts []cut) {
	for i := 0; i < len(steps); i += max(size, 1) {
		if words := strings.Fields(steps[i]); size == 0 && words[0] == "set" {
			for _, assignment := range words[1:] {
				cuts = append(cuts, cut{i, i + 1, assignment})
			}
		} else {
			cuts = append(cuts, cut{from: i, to: i + max(size, 1)})
		}
	}
	return cuts
}

func without(steps []string, cuts ...cut) (rest []string) {
	for i, step := range steps {
		words := strings.Fields(step)
		for _, c := range cuts {
			if c.from <= i && i < c.to {
				words = slices.DeleteFunc(words, func(word string) bool { return c.assignment == "" || word == c.assignment })
			}
		}
		if len(words) > 0 {
			rest = append(rest, strings.Join(words, " "))
		}
	}
	return rest
}

// asTest returns Go source for this package.
func asTest(seed uint64, steps []string) string {
	text := fmt.Sprintf("func TestSeed%d(t *testing.T) {\n\treplay(t,\n", seed)
	for _, step := range steps {
		text += fmt.Sprintf("\t\t%q,\n", step)
	}
	return text + "\t)\n}"
}

func TestAFailureShrinksToTheStepsThatItNeeds(t *testing.T) {
	steps := slices.Concat(draw(1), []string{"set a=1 b=2 c=3"}, draw(2), []string{"boom"}, draw(3))
	got := shrink(t.Context(), steps, func(_ context.Context, steps []string) bool {
		_, after, _ := strings.Cut(strings.Join(steps, "\n"), " b=2")
		return strings.Contains(after, "boom")
	})
	const want = "func TestSeed7(t *testing.T) {\n\treplay(t,\n\t\t\"set b=2\",\n\t\t\"boom\",\n\t)\n}"
	if asTest(7, got) != want {
		t.Errorf("got\n%s\nwant\n%s", asTest(7, got), want)
	}
}
