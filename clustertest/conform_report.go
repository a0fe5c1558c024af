package clustertest

import (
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
	const most = 12
	var lines []string
	for _, d := range f[:min(len(f), most)] {
		lines = append(lines, d.String())
	}
	if len(f) > most {
		lines = append(lines, fmt.Sprintf("and %d more", len(f)-most))
	}
	return strings.Join(lines, "\n")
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
	failing error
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
	if r.failing != nil {
		fmt.Fprintf(&b, "\nReconcile keeps failing:\n%s", indent(r.failing.Error()))
	}
	if len(r.history) > 0 {
		fmt.Fprintf(&b, "\nThe controller's writes, and what was done to it:\n%s", indent(strings.Join(r.history, "\n")))
	}
	if found := findings(nil); errors.As(r.cause, &found) {
		fmt.Fprintf(&b, "\nIf the first is meant, add to Operator.Ignore: %s", exceptionFor(r.check, found[0]))
	}
	return b.String()
}

func exceptionFor(check Check, d state.Difference) string {
	text := fmt.Sprintf("Kind: %q, Name: %q", d.Kind, d.Name)
	if check != "" {
		text = fmt.Sprintf("Check: clustertest.%s, %s", check, text)
	}
	if check == Drift { // else the next run would only edit the field beside it
		d.Field = d.Field[:strings.IndexAny(d.Field+".", ".[")]
	}
	if d.Field != "" {
		text += fmt.Sprintf(", Field: %q", d.Field)
	}
	return "{" + text + "}"
}

// brief shortens the report of a finding that an earlier trial has reported in full.
func brief(err error, trial string, reported *sync.Map) error {
	var r *bugReport
	if !errors.As(err, &r) {
		return err
	}
	if first, seen := reported.LoadOrStore(r.step+r.cause.Error(), trial); seen {
		return fmt.Errorf("%s, after the step %q: the same as in %s", r.check, r.step, first)
	}
	return err
}

func indent(text string) string { return "    " + strings.ReplaceAll(text, "\n", "\n    ") }

func explain(test string, err error) string {
	parts := strings.Split(test, "/")
	for i, part := range parts {
		parts[i] = "^" + strings.ReplaceAll(regexp.QuoteMeta(part), "'", ".") + "$"
	}
	return fmt.Sprintf("%v\nTo repeat: go test -run '%s'", err, strings.Join(parts, "/"))
}
