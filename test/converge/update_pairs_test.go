package converge_test

import (
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

// tally counts the pairs that an update can reach, and among them those that
// were edited by hand, that a plain apply is refused for, and that it gets wrong in silence.
type tally struct{ pairs, edited, refused, wrong atomic.Int64 }

// The server is the oracle: where it takes the second form as an update, Sync must get there in place.
func TestEachChangeThatAnUpdateCanMakeIsMadeInPlace(t *testing.T) {
	playPairs(t, 16, func(c *kitrig.Case) (first, second syncer) {
		// To the second Kit each parent is new, as it is to a new process.
		other := c.Kit
		c.Restart()
		with := func(kit *reconcilekit.Kit) syncer {
			return func(desired *rig.Object) error {
				_, err := kit.Sync(t.Context(), c.Get(c.Parent), kitrig.Objects(desired), c.Options)
				return err
			}
		}
		return with(c.Kit), with(other)
	})
}

func TestApplyWavesAndPruneMakeEachSuchChangeInPlace(t *testing.T) {
	playPairs(t, 8, func(c *kitrig.Case) (first, second syncer) {
		s := smallOn(c)
		pass := func(desired *rig.Object) error {
			_, err := reconcileSmall(t.Context(), s.client, c.Get(c.Parent), kitrig.Objects(desired), smallKinds[:1], s.opts)
			return err
		}
		return nil, pass
	})
}

// syncer is one pass for the case's parent.
type syncer func(desired *rig.Object) error

// playPairs takes the operator as two processes. The first is nil for one that remembers nothing, and so is always new.
func playPairs(t *testing.T, pairs int, operator func(*kitrig.Case) (first, second syncer)) {
	t.Parallel()
	if rig.Soak() {
		pairs = 100
	}
	var count tally
	t.Cleanup(func() {
		t.Logf("%d pairs, %d with an edit by hand; a plain apply is refused for %d, and ends elsewhere for %d",
			count.pairs.Load(), count.edited.Load(), count.refused.Load(), count.wrong.Load())
	})
	for kind, f := range families {
		t.Run(kind, func(t *testing.T) {
			c := newCase(t)
			if f.head == "" {
				f.head = "apiVersion: " + group(c) + "/v1, kind: Gadget"
				c.Create(crd(c, version("v1", true, gadgetSchema)))
				awaitValid(c, gadget(c, "v1", "{}"))
			}
			first, second := operator(c)
			for seed, done := uint64(0), 0; done < pairs; seed++ {
				if seed > uint64(20*pairs) {
					t.Fatalf("only %d of %d pairs are valid", done, seed)
				}
				p := pair{Case: c, family: f, first: first, second: second, count: &count, name: fmt.Sprint("seed-", seed),
					rand: rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(kind)))))}
				if p.play(done%2 == 1, done%4 > 1) {
					done++
				}
			}
		})
	}
}

type pair struct {
	*kitrig.Case
	family
	first, second syncer
	count         *tally
	name          string
	rand          *rand.Rand
}

func (p pair) sync(desired *rig.Object) error {
	if p.first == nil {
		return p.second(desired)
	}
	return p.first(desired)
}

// valid is false for a 422, and ends the test on any other error.
func (p pair) valid(err error) bool {
	p.T.Helper()
	if !apierrors.IsInvalid(err) {
		rig.Must(p.T, err)
	}
	return err == nil
}

// fresh returns what a create of obj gives, or nil.
func (p pair) fresh(obj *rig.Object) *rig.Object {
	obj = p.Placed(rig.Set(obj, "metadata.name", "fresh"))
	if !p.valid(p.Client.Create(p.T.Context(), obj, client.DryRunAll)) {
		return nil
	}
	return obj
}

// update gives live the spec of obj. It returns nil if the server refuses that.
func (p pair) update(live, obj *rig.Object, opts ...client.UpdateOption) *rig.Object {
	live = rig.With(rig.Set(live, "spec", obj.Object["spec"]), "example.com/note=hello")
	if !p.valid(p.Client.Update(p.T.Context(), live, opts...)) {
		return nil
	}
	return live
}

var allocated = regexp.MustCompile(`\.(clusterIPs?|nodePort|healthCheckNodePort)\b`)

func specOf(obj *rig.Object) map[string]string {
	all := leaves(obj.Object["spec"])
	maps.DeleteFunc(all, func(path, value string) bool { return allocated.MatchString(path) && value != "None" })
	return all
}

// play reports whether the pair counts.
func (p pair) play(edit, recreate bool) bool {
	first := p.draw(p.rand)
	from, to := p.build(p.name, first), p.build(p.name, p.vary(p.rand, first, 1+p.rand.IntN(len(first))))
	want := p.fresh(to)
	if want == nil || p.fresh(from) == nil {
		return false
	}
	p.Parent, p.Options.Recreate = p.Create(rig.App(p.name)), recreate
	rig.Must(p.T, p.sync(from))
	created := p.Get(from)
	before := created
	if edit {
		before = p.update(created, p.build(p.name, p.vary(p.rand, first, 1+len(first)/2)))
		if before == nil || maps.Equal(specOf(before), specOf(created)) {
			return false
		}
	}
	if updated := p.update(before, to, client.DryRunAll); updated == nil || !maps.Equal(specOf(updated), specOf(want)) {
		return false
	}
	if p.count.pairs.Add(1); edit {
		p.count.edited.Add(1)
	}
	reached := func(live *rig.Object) error {
		if edit {
			return agrees(specOf(from), specOf(created), specOf(before), specOf(to), specOf(want), specOf(live))
		}
		// No manager can own an empty list with keys, so nothing tells that it was dropped.
		got := specOf(live)
		maps.DeleteFunc(got, func(path, value string) bool {
			return value == "[]" && specOf(from)[path] == "[]" && specOf(to)[path] == ""
		})
		if !maps.Equal(got, specOf(want)) {
			return fmt.Errorf("got %v, want %v", got, specOf(want))
		}
		return nil
	}
	plain := p.Placed(to)
	if !p.valid(p.Cluster.Client().Apply(p.T.Context(), client.ApplyConfigurationFromUnstructured(plain),
		client.FieldOwner(p.Name), client.ForceOwnership, client.DryRunAll)) {
		p.count.refused.Add(1)
	} else if reached(plain) != nil {
		p.count.wrong.Add(1)
	}

	story := fmt.Sprintf("%s\nfrom   %v\nbefore %v\nto     %v", p.name, from.Object["spec"], before.Object["spec"], to.Object["spec"])
	err := p.sync(to)
	if edit && to.GetKind() == "Gadget" && strings.Contains(fmt.Sprint(err), `which belongs to "hands"`) && !maps.Equal(specOf(from), specOf(to)) {
		// Along with a change, nothing shows that the edit has displaced a field of ours. By itself, it is undone.
		p.WantField(to, "metadata.resourceVersion", before.GetResourceVersion())
		rig.Must(p.T, p.sync(from))
		before.SetGeneration(before.GetGeneration() + 1)
		err = p.sync(to)
	}
	if err != nil {
		p.T.Fatalf("%v\n%s", err, story)
	}
	live := p.Get(to)
	if live.GetUID() != created.GetUID() || live.GetDeletionTimestamp() != nil || edit && live.GetAnnotations()["example.com/note"] == "" {
		p.T.Fatalf("it was recreated, or lost an annotation: %s", story)
	}
	if live.GetGeneration() > before.GetGeneration()+1 {
		p.T.Fatalf("the spec changed more than once: %s", story)
	}
	if err := reached(live); err != nil {
		p.T.Fatalf("%v\n%s", err, story)
	}

	p.Recorder.Reset()
	if p.first != nil {
		if err := p.first(to); err != nil || sent(p.Case) != "" {
			p.T.Fatalf("the next pass sent %q and gave %v: %s", sent(p.Case), err, story)
		}
	}
	// Only the server can tell a new process whether another's value is to give way to a null.
	anew := ""
	if specOf(to)[".note"] == "<nil>" && specOf(live)[".note"] != "" {
		anew = "apply 422, apply 200"
	}
	if err := p.second(to); err != nil || sent(p.Case) != anew {
		p.T.Fatalf("a new process sent %q and gave %v: %s", sent(p.Case), err, story)
	}
	return true
}

// agrees allows live to differ from what a create gives only where an edit has added something that neither form speaks of.
func agrees(from, created, before, to, want, live map[string]string) error {
	all := maps.Clone(want)
	maps.Copy(all, live)
	for path := range all {
		ours := !isEmpty(to[path]) || from[path] != "" && before[path] == created[path]
		if live[path] != want[path] && (ours || live[path] != before[path] && !isEmpty(live[path])) {
			return fmt.Errorf("%s is %q, want %q", path, live[path], want[path])
		}
	}
	return nil
}

func isEmpty(leaf string) bool { return leaf == "" || leaf == "{}" || leaf == "[]" || leaf == "<nil>" }
