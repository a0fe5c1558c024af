package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

// printer turns the entries of pass after pass into one account, with each fact in it once.
type printer struct {
	command
	w io.Writer
	// wave is the last heading.
	wave string
	// did has the last thing said to be done to each object, and awaited the objects said to be waited for.
	did     map[report.Ref]report.Action
	awaited map[report.Ref]report.Entry
	changes int
}

func newPrinter(w io.Writer, cmd command) *printer {
	return &printer{command: cmd, w: w, did: map[report.Ref]report.Action{}, awaited: map[report.Ref]report.Entry{}}
}

// print reports whether an object was changed, or stopped being waited for.
func (p *printer) print(out outcome) (progressed bool) {
	// An object that is gone has no entry, but nor has one that the pass did not get to.
	missing, listed := maps.Clone(p.awaited), out.done
	for _, e := range out.entries {
		delete(missing, e.Ref)
		listed = listed || e.Action == report.Deleted || !e.Since.IsZero()
	}
	for _, ref := range slices.SortedFunc(maps.Keys(missing), report.Ref.Compare) {
		if e := missing[ref]; listed && !e.Since.IsZero() {
			p.line(e.Wave, "gone", ref, "")
			delete(p.awaited, ref)
			progressed = true
		}
	}
	for _, e := range out.entries {
		progressed = p.change(e) || progressed
		progressed = p.wait(e) || progressed
	}
	return progressed
}

func (p *printer) change(e report.Entry) bool {
	if !e.Action.Changed() && e.Action != report.InUse && e.Action != report.Skipped || p.did[e.Ref] == e.Action {
		return false
	}
	p.did[e.Ref] = e.Action
	verb, detail := string(e.Action), e.Message
	switch {
	case e.Action == report.InUse, e.Action == report.Skipped:
		p.line(e.Wave, verb, e.Ref, detail)
		return false
	case e.Action == report.Kept:
		detail = p.whyKept(e)
	case e.Waiting:
		detail = "" // it gets a line of its own
	}
	p.changes++
	if p.dryRun {
		verb = "would be " + verb
	}
	p.line(e.Wave, verb, e.Ref, detail)
	for _, field := range e.Diff {
		fmt.Fprintln(p.w, "      "+field)
	}
	if e.RestartReason != "" {
		fmt.Fprintln(p.w, "      ! restarts Pods: "+e.RestartReason)
	}
	return true
}

func (p *printer) wait(e report.Entry) bool {
	before, was := p.awaited[e.Ref]
	switch {
	case e.Err != nil || e.Action == report.Held:
	case e.Waiting:
		p.awaited[e.Ref] = e
		if !was || before.Message != e.Message {
			p.line(e.Wave, "waiting for", e.Ref, e.Message)
		}
	case was:
		delete(p.awaited, e.Ref)
		if e.Action == report.Unchanged {
			p.line(e.Wave, "ready", e.Ref, "")
		}
		return true
	}
	return false
}

func (p *printer) line(wave, verb string, ref report.Ref, detail string) {
	if wave != p.wave && wave != "" {
		fmt.Fprintln(p.w, wave)
	}
	p.wave = wave
	if wave != "" {
		verb = "  " + verb
	}
	if detail != "" {
		detail = ": " + detail
	}
	fmt.Fprintf(p.w, "%s %s%s\n", verb, ref, detail)
}

// whyKept adds to the library's reason what the user can do about it.
func (p *printer) whyKept(e report.Entry) string {
	switch kind, opts := e.Ref.Kind, p.options.Prune; {
	case kind == "Namespace" && e.Ref.Name == p.namespace:
		return fmt.Sprintf("syncdir never deletes the namespace given with -n, where the set's ConfigMap lives; "+
			"use \"kubectl delete namespace %s\"", p.namespace)
	case kind == "Namespace" && !opts.DeleteNamespaces:
		return e.Message + " (-delete-namespaces is off)"
	case kind == "CustomResourceDefinition" && !opts.DeleteCRDs:
		return e.Message + " (-delete-crds is off)"
	case kind == "PersistentVolumeClaim" && !opts.DeletePVCs:
		return e.Message + " (-delete-pvcs is off)"
	}
	return e.Message
}

func (p *printer) summary() {
	switch {
	case p.delete && len(p.did) == 0: // there was no such set
	case p.dryRun && p.changes == 0:
		fmt.Fprintln(p.w, "dry run: nothing would change")
	case p.dryRun:
		fmt.Fprintln(p.w, "dry run: nothing was written")
	case p.changes == 0:
		fmt.Fprintln(p.w, "done: nothing changed")
	default:
		fmt.Fprintln(p.w, "done")
	}
}

// printError gives each cause a line, and translates the library's options into flags.
func printError(w io.Writer, err error) {
	said := map[string]bool{}
	var hint string
	for _, cause := range causes(err) {
		if text := cause.Error(); !said[text] {
			said[text] = true
			fmt.Fprintln(w, "syncdir:", text)
		}
		switch {
		case errors.Is(cause, prune.ErrEmpty):
			hint = "pass -allow-empty if the input is meant to have no objects, or -delete to remove the set"
		case errors.Is(cause, applyset.ErrNotMember):
			hint = "-adopt takes in an object that no other set or controller owns; " +
				"add -take-over NAME to also take the fields of the tool that made it"
		case errors.Is(cause, applyset.ErrOtherTool):
			hint = "pass -take-over with that tool's name, or choose another -set"
		}
	}
	if hint != "" {
		fmt.Fprintln(w, "hint:", hint)
	}
}
