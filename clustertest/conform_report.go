package clustertest

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

// notApplicable says why a trial shows nothing about this controller.
type notApplicable string

func (m notApplicable) Error() string { return string(m) }

func isNotApplicable(err error) bool { return errors.As(err, new(notApplicable)) }

type findings []state.Difference

func (f findings) Error() string {
	var lines []string
	for _, d := range f {
		line := d.String()
		if d.Note {
			line += " (a note)"
		}
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return strings.Join(atMost(12, lines), "\n")
}

func atMost(n int, all []string) []string {
	if len(all) <= n {
		return all
	}
	return append(all[:n:n], fmt.Sprintf("and %d more", len(all)-n))
}

// ledBy puts the object's own findings before those that follow from them.
func (f findings) ledBy(id state.ID) findings {
	own := slices.DeleteFunc(slices.Clone(f), func(d state.Difference) bool { return d.ID != id })
	return append(own, slices.DeleteFunc(f, func(d state.Difference) bool { return d.ID == id })...)
}

// bugReport is a failed run.
type bugReport struct {
	check   Check // empty for an undisturbed run
	step    string
	cause   error
	history []string
	// lastErrors are the step's, and failing those that have not ended.
	lastErrors []string
	failing    findings
	// stack is that of the run's first panic.
	stack string
}

func (r *bugReport) Error() string {
	var b strings.Builder
	title := string(r.check)
	if title == "" {
		title = "With no disturbance"
		if errors.As(r.cause, new(neverQuiet)) {
			title = string(Idle) // that is its finding, though no check can run without a baseline
		}
	}
	fmt.Fprintf(&b, "%s, after the step %q:\n%s", title, r.step, indent(r.cause.Error()))
	if r.stack != "" {
		fmt.Fprintf(&b, "\nThe panic:\n%s", indent(r.stack))
	}
	if len(r.lastErrors) > 0 {
		fmt.Fprintf(&b, "\nThe controller's last errors:\n%s", indent(strings.Join(r.lastErrors, "\n")))
	}
	if len(r.history) > 0 {
		fmt.Fprintf(&b, "\nThe controller's writes, and what was done to it:\n%s", indent(strings.Join(r.history, "\n")))
	}
	if found := findings(nil); errors.As(r.cause, &found) {
		fmt.Fprintf(&b, "\nIf the first is meant, add to Operator.Ignore: %s", exceptionFor(r.check, found[0]).source())
	}
	return b.String()
}

var patternSyntax = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// exceptionFor covers the finding, and as little else as it can.
func exceptionFor(check Check, d state.Difference) Exception {
	e := Exception{Check: check, Kind: d.Kind, Name: patternSyntax.Replace(d.Name), Field: d.Field}
	if d.Field == "" {
		// A count, and the rest of a long error, may differ in the next run.
		e.Problem = strings.TrimSpace(steadyStart.FindString(d.Problem))
	}
	return e
}

var steadyStart = regexp.MustCompile(`^[^\d\n]{0,100}`)

func (e Exception) source() string {
	text := fmt.Sprintf("Kind: %q, Name: %q", e.Kind, e.Name)
	if e.Check != "" {
		text = fmt.Sprintf("Check: clustertest.%s, %s", e.Check, text)
	}
	if e.Field != "" {
		text += fmt.Sprintf(", Field: %q", e.Field)
	}
	if e.Problem != "" {
		text += fmt.Sprintf(", Problem: %q", e.Problem)
	}
	return "{" + text + "}"
}

var digits = regexp.MustCompile(`\d+`)

// causeOf is alike for the findings that one bug is likely to give, in any check and for any child of a kind.
func causeOf(d state.Difference) string {
	switch {
	case d.Field != "":
		return d.Kind + ": " + state.WithoutIndexes(d.Field)
	case d.Shape == state.Extra:
		return d.Kind + " is extra"
	case d.Shape == state.Missing:
		return d.Kind + " is missing"
	}
	return d.Kind + " " + digits.ReplaceAllString(d.Problem, "")
}

// causes remembers which test first reported each cause.
type causes struct {
	mu    sync.Mutex
	first map[string]string
}

// claim returns the test that has reported one of the leading causes before. If there is none, it gives all the causes to test.
func (c *causes) claim(test string, leading []string, others ...string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cause := range leading {
		if earlier := c.first[cause]; earlier != "" {
			return earlier
		}
	}
	if c.first == nil {
		c.first = map[string]string{}
	}
	for _, cause := range slices.Concat(leading, others) {
		c.first[cause] = cmp.Or(c.first[cause], test)
	}
	return ""
}

func (f findings) causes() []string {
	var all []string
	for _, d := range f {
		all = append(all, causeOf(d))
	}
	return all
}

// repeats returns the test that has reported the same cause, or "". The cause is the
// error that Reconcile is stuck on, or else the first finding, from which the others tend to follow.
func (c *causes) repeats(err error, test string) string {
	var r *bugReport
	if !errors.As(err, &r) {
		return ""
	}
	var found findings
	if !errors.As(r.cause, &found) {
		return c.claim(test, []string{digits.ReplaceAllString(r.cause.Error(), "")})
	}
	return c.claim(test, append(found[:1].causes(), r.failing.causes()...), found.causes()...)
}

func indent(text string) string { return "    " + strings.ReplaceAll(text, "\n", "\n    ") }

func explain(test string, err error) string {
	parts := strings.Split(test, "/")
	for i, part := range parts {
		parts[i] = "^" + strings.ReplaceAll(regexp.QuoteMeta(part), "'", ".") + "$"
	}
	return fmt.Sprintf("%v\nTo repeat: go test -run '%s'", err, strings.Join(parts, "/"))
}
