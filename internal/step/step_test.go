package step

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/report"
)

// batchOf has one object for each letter.
func batchOf(letters string) *Batch {
	var objs []client.Object
	for _, name := range letters {
		objs = append(objs, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: string(name)}})
	}
	return NewBatch(objs)
}

func answering(letters, by string) Interceptor {
	return func(_ context.Context, obj client.Object) (report.Entry, bool) {
		return report.Entry{Message: obj.GetName() + by}, strings.Contains(letters, obj.GetName())
	}
}

func write(_ context.Context, objs []client.Object) (entries report.Entries, _ error) {
	for _, obj := range objs {
		entries = append(entries, report.Entry{Message: obj.GetName()})
	}
	return entries, nil
}

func TestTheFirstAnswerCountsAndEntriesKeepTheOrderOfTheObjects(t *testing.T) {
	for _, c := range []struct{ first, second, want string }{
		{"", "", "a b c d"},
		{"d", "a", "a2 b c d1"},
		{"bc", "cd", "a b1 c1 d2"},
		{"abcd", "abcd", "a1 b1 c1 d1"},
	} {
		ctx, b := t.Context(), batchOf("abcd")
		err := errors.Join(b.Intercept(ctx, answering(c.first, "1")), b.Intercept(ctx, answering(c.second, "2")), b.Complete(ctx, write))
		var got []string
		for _, e := range b.Entries {
			got = append(got, e.Message)
		}
		if err != nil || !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}

func TestOnlyAStaleParentEndsAnInterception(t *testing.T) {
	for _, c := range []struct {
		failure, want error
		asked         int
	}{{errors.New("no"), nil, 3}, {fmt.Errorf("parent: %w", report.ErrStale), report.ErrStale, 1}} {
		asked := 0
		err := batchOf("abc").Intercept(t.Context(), func(context.Context, client.Object) (report.Entry, bool) {
			asked++
			return report.Entry{Err: c.failure}, true
		})
		if !errors.Is(err, c.want) || asked != c.asked {
			t.Errorf("%v: got %v after %d objects", c.failure, err, asked)
		}
	}
}

func TestCompleteFailsOnlyWithAnErrorThatIsNoObjects(t *testing.T) {
	no := errors.New("no")
	for _, c := range []struct {
		entries report.Entries
		err     error
		want    string
	}{
		{report.Entries{{Err: no}, {}}, no, "<nil>"},
		{report.Entries{{}, {}}, no, "no"},
		{nil, no, "no"},
		{report.Entries{{}}, nil, "the function returned 1 entries for 2 objects"},
	} {
		err := batchOf("ab").Complete(t.Context(), func(context.Context, []client.Object) (report.Entries, error) { return c.entries, c.err })
		if fmt.Sprint(err) != c.want {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestABatchThatWasEndedHasNoEntries(t *testing.T) {
	no := errors.New("no")
	b := &Batch{Entries: report.Entries{{Err: no}}}
	if entries, err := b.Result(nil); len(entries) != 1 || !errors.Is(err, no) {
		t.Errorf("got %v, %v", entries, err)
	}
	if entries, err := b.Result(report.ErrStale); entries != nil || !errors.Is(err, report.ErrStale) {
		t.Errorf("got %v, %v", entries, err)
	}
}
