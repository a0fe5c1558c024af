package once

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/progress"
	"github.com/reconcilekit/reconcilekit/report"
)

type liveSet struct {
	client.Client
	stale error
}

func (s liveSet) Get(ctx context.Context, obj client.Object) error {
	return s.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj)
}

func (s liveSet) Confirm(context.Context) error { return s.stale }

type data = map[string]string

func holding(values data) liveSet {
	live := secret("secret")
	live.Data = map[string][]byte{}
	for key, value := range values {
		live.Data[key] = []byte(value)
	}
	return liveSet{Client: fake.NewClientBuilder().WithObjects(live).Build()}
}

func receipt(value, generated string) *progress.Progress {
	return &progress.Progress{Receipts: map[string]progress.Receipt{keys.Path(secretRef): {For: value, Keys: generated}}}
}

func TestWhichKeysOfALiveSecretAreGenerated(t *testing.T) {
	for name, c := range map[string]struct {
		progress        *progress.Progress
		live, want      data
		failure, keys   string
		noUpdate, stale bool
	}{
		"emptied":              {progress: receipt("v1", "password"), live: data{"password": ""}, failure: "missing a value for password", keys: "password"},
		"nothing but our own":  {progress: receipt("v1", ""), live: data{"port": "1"}, failure: "missing its data"},
		"a new value":          {progress: receipt("v0", "old,user"), live: data{"user": "u"}, want: data{"user": "u", "password": "x"}, keys: "password,user"},
		"a new value, no loss": {progress: receipt("v0", "password"), live: data{"password": "p"}, keys: "password"},
		"a key stays empty":    {progress: receipt("v0", "password,user"), live: data{"password": "p", "user": ""}, failure: "for user", keys: "password,user"},
		"not to be updated":    {progress: receipt("v0", "user"), live: data{"user": "u"}, noUpdate: true, keys: "user"},
		"a stale parent":       {progress: receipt("v0", "user"), live: data{"user": "u"}, stale: true, keys: "user"},
		"adopted":              {progress: &progress.Progress{}, live: data{"user": "u"}, keys: "user"},
		"adopted, empty":       {progress: &progress.Progress{}, live: data{}, want: data{"password": "x"}, keys: "password"},
	} {
		desired := secret("secret")
		desired.StringData = data{"port": "1"}
		rs, _ := noted(t, c.progress, desired)
		set, live := holding(c.live), object.Named(secretRef, "v1")
		if c.stale {
			set.stale = report.ErrStale
		}
		rs.Members, rs.NoUpdate = set.Client, c.noUpdate
		if err := set.Get(t.Context(), live); err != nil {
			t.Fatal(err)
		}
		entries := report.Entries{{Ref: secretRef, Action: report.Unchanged, Err: rs.Verify(nil)[secretRef](live)}}
		if err := rs.Fill(t.Context(), set, entries); (err != nil) != c.stale {
			t.Errorf("%s: got %v", name, err)
		} else if err == nil {
			rs.Settle(entries)
		}
		stored, got := secret("secret"), data{}
		if err := set.Get(t.Context(), stored); err != nil {
			t.Fatal(err)
		}
		for key, value := range stored.Data {
			got[key] = string(value)
		}
		if c.want == nil {
			c.want = c.live
		}
		failed := entries[0].Action == report.Failed
		if !maps.Equal(got, c.want) || failed != (c.failure != "") || !strings.Contains(fmt.Sprint(entries[0].Err), c.failure) {
			t.Errorf("%s: got %v and %v", name, got, entries[0])
		}
		if got := c.progress.Receipts[keys.Path(secretRef)].Keys; got != c.keys {
			t.Errorf("%s: the receipt has the keys %q, want %q", name, got, c.keys)
		}
	}
}

func TestKeysAreLearntWhereThereIsRoom(t *testing.T) {
	for taken, want := range map[int]string{0: "password", 250 << 10: ""} {
		rs, _ := noted(t, receipt("v1", ""), secret("secret"))
		rs.Parent = &corev1.ConfigMap{}
		rs.Parent.SetAnnotations(data{"other": strings.Repeat("x", taken)})
		rs.LearnKeys(t.Context(), holding(data{"password": "p"}))
		if got := rs.Progress.Receipts[keys.Path(secretRef)].Keys; got != want {
			t.Errorf("with %d bytes taken: got %q, want %q", taken, got, want)
		}
	}
}

func TestAValueThatIsGeneratedEmptyIsNotMissedLater(t *testing.T) {
	for password, refused := range map[string]bool{"hunter2": false, "": true} {
		rs, _ := noted(t, &progress.Progress{}, secret("secret"))
		rs.Generate = func(context.Context, client.Object) (map[string][]byte, error) {
			return map[string][]byte{"password": []byte(password), "ca.crt": nil}, nil
		}
		created := object.Named(secretRef, "v1")
		if _, err := rs.OnCreate()[secretRef](t.Context(), created, false); (err != nil) != refused {
			t.Fatalf("with the password %q: got %v", password, err)
		}
		if refused {
			continue
		}
		rs.Settle(report.Entries{{Ref: secretRef, Action: report.Created}})
		if err := rs.Verify(nil)[secretRef](created); err != nil {
			t.Errorf("the Secret as it was generated: %v", err)
		}
	}
}

func TestAJobsOwnRevisionAndItsDigestStandForEachOther(t *testing.T) {
	runOnce := jobWithTTL()
	runOnce.Annotations = data{keys.Revision: "1"}
	runOnce.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: "migrate:1"}}
	plain := runOnce.DeepCopy()
	plain.Spec.TTLSecondsAfterFinished = nil
	given := []client.Object{runOnce, plain}
	_, forms := noted(t, &progress.Progress{}, given...)
	for i, job := range given {
		rs, _ := noted(t, &progress.Progress{}, job)
		got := slices.Collect(maps.Values(rs.SameRevisions(nil)))
		if want := object.Annotation(forms[1-i], keys.Revision); !slices.Equal(got, []string{want}) {
			t.Errorf("form %d: got %q, want %q", i, got, want)
		}
	}
}
