package webhook

import (
	"net/url"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Calls is what the failed deletes of one pass tell about webhooks.
type Calls struct {
	// Unanswered and Denied have the webhooks' names.
	Unanswered, Denied sets.Set[string]
	// groups are those of the objects whose calls were not answered.
	groups sets.Set[string]
}

// CallsIn reads the entries' errors.
func CallsIn(entries report.Entries) Calls {
	c := Calls{Unanswered: sets.New[string](), Denied: sets.New[string](), groups: sets.New[string]()}
	deleted := sets.New[schema.GroupKind]()
	for _, e := range entries {
		if e.Action == report.Deleted {
			deleted.Insert(object.GroupKind(e.Ref))
		}
	}
	for _, e := range entries {
		// If another object of the kind got through, the webhook answers at times.
		if e.Err == nil || deleted.Has(object.GroupKind(e.Ref)) {
			continue
		}
		if name := fail.DeniedBy(e.Err); name != "" {
			c.Denied.Insert(name)
		}
		if name := fail.UnansweredBy(e.Err); name != "" {
			c.Unanswered.Insert(name)
			c.groups.Insert(e.Ref.Group)
		}
	}
	return c
}

// Dead names the webhooks of a configuration that did not answer. It names none if deleting the
// configuration could bypass a denial: if one of its webhooks has denied a delete, or if one on another
// server reviews the same deletes. The API server reports only one failure, so that one's denial may be hidden.
func (c Calls) Dead(configuration client.Object) (names []string) {
	hooks, down := hooksOf(configuration), sets.New[string]()
	for _, h := range hooks {
		if c.Unanswered.Has(h.Name) {
			names = append(names, h.Name)
			down.Insert(serverOf(h))
		}
	}
	if slices.ContainsFunc(hooks, func(h hook) bool { return c.Denied.Has(h.Name) || !down.Has(serverOf(h)) && c.wouldReach(h) }) {
		return nil
	}
	return names
}

func (c Calls) wouldReach(h hook) bool {
	return slices.ContainsFunc(h.Rules, func(r admissionv1.RuleWithOperations) bool {
		return has(r.Operations, admissionv1.Delete) && has(r.APIGroups, c.groups.UnsortedList()...)
	})
}

func serverOf(h hook) string {
	if s := h.ClientConfig.Service; s != nil {
		return s.Namespace + "/" + s.Name
	}
	if h.ClientConfig.URL != nil {
		if parsed, err := url.Parse(*h.ClientConfig.URL); err == nil {
			return parsed.Host
		}
	}
	return h.Name
}
