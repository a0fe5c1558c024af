package kit_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

const witnessPrefix = "witness.reconcilekit.io/"

func witnesses(c *kitrig.Case) (n int) {
	for _, e := range c.Get(c.Parent).GetManagedFields() {
		if strings.HasPrefix(e.Manager, witnessPrefix) {
			n++
		}
	}
	return n
}

// deleteUnseen deletes the parent, and starts a new Kit once the garbage collector has removed its own finalizer.
func deleteUnseen(c *kitrig.Case, policy metav1.DeletionPropagation) {
	c.Delete(c.Parent, client.PropagationPolicy(policy))
	rig.Eventually(c.T, func() error {
		if all := c.Get(c.Parent).GetFinalizers(); slices.Contains(all, metav1.FinalizerOrphanDependents) || slices.Contains(all, metav1.FinalizerDeleteDependents) {
			return fmt.Errorf("the parent has %v", all)
		}
		return nil
	})
	c.Restart()
}

func TestTheOrphanPolicyIsObeyedThoughNobodySawIt(t *testing.T) {
	for _, policy := range []metav1.DeletionPropagation{"Orphan", "Background", "Foreground"} {
		for _, variant := range []string{"custom resource", "ConfigMap", "stripped cache", "replaced", "no managedFields"} {
			t.Run(fmt.Sprint(policy, "/", variant), func(t *testing.T) {
				c := kitrig.New(t, unwatched, func(c *kitrig.Case) {
					if variant == "ConfigMap" {
						c.Parent = rig.ConfigMap("parent")
					}
				})
				read := func() *rig.Object { return c.Get(c.Parent) }
				if variant == "stripped cache" {
					read = func() *rig.Object { return stripped(c) }
				}
				members := []*rig.Object{rig.ConfigMap("member"), rig.Secret("member")}
				for n := range members {
					if variant == "no managedFields" {
						c.Patch(c.Parent, `metadata: {managedFields: [{}]}`)
					} else if variant == "replaced" && n > 0 {
						replaceParent(c)
					}
					_, err := c.Kit.Sync(t.Context(), read(), kitrig.Objects(members[:n+1]...), c.Options)
					rig.Must(t, err)
				}
				rig.Equal(t, "entries in managedFields", witnesses(c), 1)
				c.Hold(c.Parent)
				deleteUnseen(c, policy)
				preview, err := c.Kit.PreviewTeardown(t.Context(), read(), c.Options)
				rig.Must(t, err)
				c.Until(func() (kitResult, error) { return c.Kit.Teardown(t.Context(), read(), c.Options) }, kitrig.Done)
				for _, member := range members {
					if policy != metav1.DeletePropagationOrphan {
						c.Want(rig.Gone, member)
						continue
					}
					entry(t, preview, report.Kept, member)
					wantReleased(t, c, member)
					// An earlier release would go by this.
					rig.WantText(t, c.Get(c.Parent).GetAnnotations()["reconcilekit.io/progress"], `"orphan":true`)
				}
			})
		}
	}
}

func TestAnOwnLoopObeysTheOrphanPolicyToo(t *testing.T) {
	c := kitrig.New(t, unwatched)
	member := rig.ConfigMap("member")
	c.Converge(member)
	deleteUnseen(c, metav1.DeletePropagationOrphan)
	tracker, err := applyset.NewWithClient(c.Client, c.Client, c.Name, applyset.Config{})
	rig.Must(t, err)
	parent := stripped(c)
	set, err := tracker.Open(t.Context(), parent, nil, applyset.Options{})
	rig.Must(t, err)
	dropped, err := set.Dropped(t.Context())
	rig.Must(t, err)
	_, err = prune.Run(t.Context(), c.Client, parent, nil, dropped, prune.Options{})
	rig.Must(t, err)
	wantReleased(t, c, member)
}

func TestAnEntryCountsOnlyForItsOwnSetAndParent(t *testing.T) {
	t.Run("another set", func(t *testing.T) {
		c := kitrig.New(t, unwatched)
		c.Converge(rig.ConfigMap("first"))
		c.Config.Set = "second"
		c.Restart()
		c.Recorder.Reset()
		entry(t, pass(t, c.Syncing(rig.Job("migrate", "migrate:1", "run-once=true"))), report.Created, rig.Job("migrate", ""))
		rig.Equal(t, "searches", count(c, listsOf("services")), 0)
		c.Until(c.Teardown, kitrig.Done)
		rig.Equal(t, "entries in managedFields", witnesses(c), 1)
	})
	t.Run("a restore of a parent that was orphaning", func(t *testing.T) {
		c := kitrig.New(t, unwatched)
		member := rig.ConfigMap("member")
		c.Converge(member)
		deleteUnseen(c, metav1.DeletePropagationOrphan)
		saved := c.Get(c.Parent)
		c.Patch(c.Parent, `metadata: {finalizers: null}`)
		restore(c, saved)
		c.Restart()
		c.Converge(member)
		c.Finish()
		c.Want(rig.Gone, member)
	})
	t.Run("a finalizer that came and went before the deletion", func(t *testing.T) {
		c := kitrig.New(t, unwatched)
		member := rig.ConfigMap("member")
		c.Converge(member)
		c.Patch(c.Parent, `metadata: {finalizers: [%s, orphan]}`, teardownFinalizer)
		c.Patch(c.Parent, `metadata: {finalizers: [%s]}`, teardownFinalizer)
		c.Converge(member)
		c.Finish()
		c.Want(rig.Gone, member)
	})
}

// restore creates obj as a backup tool would, with all its metadata but what the server sets.
func restore(c *kitrig.Case, obj *rig.Object) *rig.Object {
	obj = obj.DeepCopy()
	obj.SetUID("")
	obj.SetResourceVersion("")
	obj.SetDeletionTimestamp(nil)
	obj.SetDeletionGracePeriodSeconds(nil)
	return c.Create(obj)
}

// withoutEntries has the server refuse each write to managedFields.
type withoutEntries struct{ http.RoundTripper }

func (w withoutEntries) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodPatch {
		body, err := io.ReadAll(req.Body)
		if err != nil {
			return nil, err
		}
		if bytes.Contains(body, []byte(witnessPrefix)) {
			body = []byte("not a patch")
		}
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	return w.RoundTripper.RoundTrip(req)
}

func refusingEntries(c *kitrig.Case) {
	c.REST.Wrap(func(rt http.RoundTripper) http.RoundTripper { return withoutEntries{rt} })
}

func TestARefusedEntryHoldsNeitherTheFinalizerNorAnyPass(t *testing.T) {
	c := kitrig.New(t, refusingEntries)
	member := rig.ConfigMap("member")
	rig.Must(t, kitrig.Done(pass(t, c.Syncing(member))))
	wantHeld(t, c, true)
	rig.Equal(t, "entries in managedFields", witnesses(c), 0)
	wantIdle(t, c, member)

	// The watch still tells of the policy, and the progress keeps it for the next process.
	c.Options.Paused = true
	c.Delete(c.Parent, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	c.Until(c.Teardown, func(kitResult) error {
		if live := c.Get(c.Parent); len(live.GetFinalizers()) > 1 || live.GetAnnotations()["reconcilekit.io/progress"] == "" {
			return fmt.Errorf("the parent has %v", live.Object["metadata"])
		}
		return nil
	})
	c.Options.Paused = false
	c.Restart()
	c.Finish()
	wantReleased(t, c, member)
}

func TestWhatTheEntryCosts(t *testing.T) {
	for name, extra := range map[string]tally{"whole cache": {}, "stripped cache": {"get parent": 1}} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, noWait)
			c.Converge(small("first")...)
			c.Parent = c.Create(rig.App("second"))
			sync := func() {
				t.Helper()
				parent := c.Get(c.Parent)
				if len(extra) > 0 {
					parent = stripped(c)
				}
				res, err := c.Kit.Sync(t.Context(), parent, kitrig.Objects(small("second")...), c.Options)
				rig.Must(t, errors.Join(err, kitrig.Done(res)))
			}
			c.Recorder.Reset()
			sync()
			want := tally{"patch parent": 1, "apply": 5}
			maps.Copy(want, extra)
			wantTally(t, c, want)
			sync()
			wantTally(t, c, tally{})

			// This is how an earlier release leaves a parent.
			c.Edit(c.Parent, func(live *rig.Object) {
				live.SetManagedFields(slices.DeleteFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return strings.HasPrefix(e.Manager, witnessPrefix) }))
				record, _, _ := strings.Cut(live.GetAnnotations()["reconcilekit.io/set"], `,"witness"`)
				live.Object = rig.With(live, "set="+record+"}").Object
			})
			c.Restart()
			c.Recorder.Reset()
			sync()
			wantTally(t, c, tally{"list": 2 * 5, "watch": 5, "patch parent": 1})
			rig.Equal(t, "entries in managedFields", witnesses(c), 1)
			c.Restart()
			sync()
			wantTally(t, c, tally{"list": 2 * 5, "watch": 5})

			c.Until(func() (kitResult, error) { return c.Kit.Teardown(t.Context(), stripped(c), c.Options) }, kitrig.Done)
			rig.Equal(t, "entries after the teardown of a living parent", witnesses(c), 0)
		})
	}
}

func TestOrphanDeletionReleasesTheMembers(t *testing.T) {
	c := kitrig.New(t)
	a, b := rig.ConfigMap("a"), rig.ConfigMap("b", "wave=1", "keep=never")
	c.Converge(a, b)
	c.Delete(c.Parent, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	rig.Eventually(t, func() error {
		if len(c.Get(c.Parent).GetFinalizers()) > 1 {
			return errors.New("the orphan finalizer is still there")
		}
		return nil
	})
	wantKept := func(res kitResult) error {
		if len(res.Entries) != 2 || res.Entries[0].Action != report.Kept || res.Entries[1].Action != report.Kept {
			return fmt.Errorf("the preview is %v", res.Entries)
		}
		return nil
	}
	preview := func() (kitResult, error) { return c.Kit.PreviewTeardown(t.Context(), c.Get(c.Parent), c.Options) }
	c.Until(preview, wantKept)
	// The first pass gets no further than recording it, and the next process has seen no event.
	c.Inject(refuse("patch", "configmaps"))
	_, _ = c.Fails(c.Teardown)
	c.Inject(nil)
	c.Restart()
	rig.Must(t, wantKept(pass(t, preview)))
	c.Finish()
	wantReleased(t, c, a)
	wantReleased(t, c, b)
}
