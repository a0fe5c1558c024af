package inplace

import (
	"cmp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/internal/fail"
)

// search looks for the fewest extras that must go for the server to accept the merged object.
// An extra is a place in the merged object that the desired object does not have.
type search struct {
	root *node
	// extras has those that may go, with the ones that matter most first.
	extras []*node
	// ask is a dry run of the merged object without some places.
	ask func(without removal) answer
	// failure is an answer that says nothing about the object. It ends the search.
	failure error
}

// answer is the outcome of one dry run.
type answer struct {
	patch Patch
	err   error
}

func (a answer) accepted() bool { return a.err == nil }

// isVerdict reports whether validation and admission judged the object. It is false if the request itself failed.
func isVerdict(err error) bool {
	return err == nil || apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)
}

// complaints returns the causes of a refusal, in a form that can be compared between dry runs.
func (a answer) complaints() sets.Set[string] {
	all := sets.New[string]()
	for _, cause := range fail.Causes(a.err) {
		all.Insert(fail.Complaint(cause))
	}
	return all
}

func newSearch(root *node, ask func(removal) answer) *search {
	s := &search{root: root, ask: ask}
	for _, n := range root.extras() {
		switch path := n.path(); *path[0].FieldName {
		case "status":
		case "metadata":
			// Finalizers and owners decide about deletion, and the rest is the server's.
			if len(path) > 1 && (*path[1].FieldName == "labels" || *path[1].FieldName == "annotations") {
				s.extras = append(s.extras, n)
			}
		default:
			s.extras = append(s.extras, n)
		}
	}
	sortByWorth(s.extras)
	return s
}

// sortByWorth puts first what is to be spared first: ignored fields, then other managers', then unowned ones.
func sortByWorth(nodes []*node) {
	rank := func(n *node) int {
		switch {
		case n.ignored:
			return 0
		case len(n.owners) > 0:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(nodes, func(a, b *node) int { return cmp.Compare(rank(a), rank(b)) })
}

func (s *search) try(without removal) answer {
	if s.failure != nil {
		return answer{err: s.failure}
	}
	a := s.ask(without)
	if !isVerdict(a.err) {
		s.failure = a.err
	}
	return a
}

// run returns what must go and the server's answer to that. If nothing helps, it is the first refusal.
func (s *search) run() (removal, answer) {
	gone := removal{}
	first := s.try(gone)
	for now := first; !now.accepted(); now = s.try(gone) {
		if !fail.IsFieldRejection(now.err) {
			return nil, now
		}
		more := s.cure(gone, now)
		if len(more) == 0 {
			return nil, answer{err: cmp.Or(s.failure, first.err)}
		}
		gone = gone.Union(more)
	}
	gone = s.spare(gone, s.among(gone), answer.accepted)
	for _, n := range s.among(gone) {
		gone = s.split(gone, n)
	}
	return gone, s.try(gone)
}

func (s *search) among(nodes removal) []*node {
	return slices.DeleteFunc(slices.Clone(s.extras), func(n *node) bool { return !nodes.Has(n) })
}

// cure returns further extras without which the complaints in refusal are not
// made. It looks next to the fields that they name, and then everywhere. Other
// complaints do not count here: removing too much causes some, and a later round sees to the rest.
func (s *search) cure(gone removal, refusal answer) removal {
	complaints := refusal.complaints()
	cured := func(a answer) bool { return len(a.complaints().Intersection(complaints)) == 0 }
	left := sets.New(s.extras...).Difference(gone)
	for _, suspects := range []removal{s.near(fail.Causes(refusal.err), gone, left), left} {
		if all := gone.Union(suspects); cured(s.try(all)) && s.failure == nil {
			return s.spare(all, s.among(suspects), cured).Difference(gone)
		}
	}
	return nil
}

// near returns, for each cause, the candidates that are closest to its field.
func (s *search) near(causes []metav1.StatusCause, gone, candidates removal) removal {
	found := removal{}
	for _, cause := range causes {
		hit := false
		for at := s.root.locate(cause.Field, gone); at != nil && !hit; at = at.parent {
			for n := range candidates {
				if n.within(at) || at.within(n) {
					found.Insert(n)
					hit = true
				}
			}
		}
	}
	return found
}

// spare puts back as many of the nodes as it can while the answer stays good. It tries all of them, and then each half.
func (s *search) spare(gone removal, nodes []*node, good func(answer) bool) removal {
	if len(nodes) == 0 || s.failure != nil {
		return gone
	}
	if fewer := gone.Clone().Delete(nodes...); good(s.try(fewer)) {
		return fewer
	}
	if len(nodes) == 1 {
		return gone
	}
	half := len(nodes) / 2
	return s.spare(s.spare(gone, nodes[:half], good), nodes[half:], good)
}

// split removes only the offending parts of another manager's n, if the rest is valid without them.
func (s *search) split(gone removal, n *node) removal {
	parts := n.parts()
	if len(parts) == 0 {
		return gone
	}
	finer := gone.Clone().Delete(n).Insert(parts...)
	if !s.try(finer).accepted() {
		return gone
	}
	sortByWorth(parts)
	finer = s.spare(finer, parts, answer.accepted)
	for _, part := range parts {
		if finer.Has(part) {
			finer = s.split(finer, part)
		}
	}
	if len(n.remaining(finer)) == 0 {
		return gone
	}
	return finer
}
