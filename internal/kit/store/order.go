package store

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// This file has the part of the progress that the order needs.

// AddStages takes in the stages that are wanted now. A retired one keeps its place until its members are gone.
func (s *Store) AddStages(wanted []string) {
	s.Progress.Stages = mergeStages(s.Progress.Stages, wanted)
}

// RetireStages follows a prune that is done.
func (s *Store) RetireStages(wanted []string, pruned report.Entries) {
	if !slices.ContainsFunc(pruned, func(e report.Entry) bool { return e.Action == report.InUse }) {
		s.Progress.Stages = wanted
	}
}

// mergeStages returns the wanted stages, with each retired one after the stage that it followed.
func mergeStages(stored, wanted []string) []string {
	merged := slices.Clone(wanted)
	next := 0
	for _, name := range stored {
		if i := slices.Index(merged, name); i >= 0 {
			next = i + 1
		} else {
			merged = slices.Insert(merged, next, name)
			next++
		}
	}
	return merged
}

// LiveStages returns the order of stages for deleting. Options that name a stage twice give
// none, and must not stop a teardown, so then the stored order counts.
func (s *Store) LiveStages(wanted []string) []string {
	stored := s.Progress.Stages
	var sound []string
	for _, name := range wanted {
		if name != "" && !slices.Contains(sound, name) {
			sound = append(sound, name)
		}
	}
	if len(sound) < len(wanted) {
		return mergeStages(sound, stored)
	}
	return mergeStages(stored, wanted)
}

// NoteRollout records that every desired object has been applied, if the entries show that. Any process
// may then put back a missing one while an earlier wave is unready. digest is the set's.
func (s *Store) NoteRollout(ctx context.Context, plan waves.Plan, entries report.Entries, digest func() (string, error)) (err error) {
	notApplied := []report.Action{report.Held, report.Pending, report.Paused, report.Deleted, report.Throttled}
	if slices.ContainsFunc(entries, func(e report.Entry) bool { return slices.Contains(notApplied, e.Action) }) {
		return nil
	}
	s.Progress.Applied = ""
	if gated(plan) {
		if s.Progress.Applied, err = digest(); err != nil {
			return err
		}
	}
	return s.Save(ctx)
}

// gated reports whether readiness can hold anything back. If not, the digest is not worth a write.
func gated(plan waves.Plan) bool {
	steps := plan.Steps()
	return slices.ContainsFunc(steps, func(step waves.Step) bool {
		return step.Wave != steps[0].Wave || slices.ContainsFunc(step.Objects, func(obj client.Object) bool {
			return object.HasAnnotation(obj, waves.DependsOnAnnotation)
		})
	})
}
