package applyset

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
)

// reclaim adds to the census each dropped member that was stripped of its marker,
// as by kubectl replace, and marks it again. Only its remembered UID can tell it
// from a stranger. A released object still has its marker.
func (s *Set) reclaim(ctx context.Context, c *census) error {
	missing := map[pair]map[string]types.UID{}
	s.mem.mu.Lock()
	for ref, m := range s.mem.memos {
		if p := pairOf(ref); m.member && s.byRef[ref] == nil && c.members[ref] == nil && c.versions[p] != "" {
			if missing[p] == nil {
				missing[p] = map[string]types.UID{}
			}
			missing[p][ref.Name] = m.uid
		}
	}
	s.mem.mu.Unlock()

	var tasks errgroup.Group
	tasks.SetLimit(s.tracker.config.Concurrency)
	for p, uids := range missing {
		tasks.Go(func() error { return s.reclaimIn(ctx, c, p, uids) })
	}
	return tasks.Wait()
}

// reclaimIn takes one list, since most of the missing were simply deleted and a read for each would double a prune.
func (s *Set) reclaimIn(ctx context.Context, c *census, p pair, uids map[string]types.UID) error {
	res, err := s.tracker.api.find(ctx, p.kind.WithVersion(""))
	if err != nil {
		return fail.On(s.ref, err)
	}
	var stripped []*metav1.PartialObjectMetadata
	consider := func(obj *metav1.PartialObjectMetadata) {
		if uids[obj.Name] == obj.UID && keys.ReadMarker(obj).Set == "" {
			stripped = append(stripped, obj)
		}
	}
	for _, obj := range c.unproven[p] {
		consider(obj)
	}
	unlabelled := metav1.ListOptions{LabelSelector: "!" + keys.PartOf}
	if len(uids) == 1 {
		for name := range uids {
			unlabelled.FieldSelector = fields.OneTermEqualSelector("metadata.name", name).String()
		}
	}
	if _, err := s.tracker.api.listMeta(ctx, res, p.namespace, unlabelled, consider); err != nil {
		return fail.On(s.ref, fmt.Errorf("listing %s: %w", p, err))
	}
	for _, obj := range stripped {
		ref := refOf(p.kind, obj)
		live, err := s.tracker.api.patchMeta(ctx, res, obj, s.membership(ref))
		if err != nil {
			return fail.On(ref, err)
		}
		c.mu.Lock()
		c.members[ref] = live
		c.mu.Unlock()
	}
	return nil
}
