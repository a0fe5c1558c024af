package report_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reconcilekit/reconcilekit/report"
)

var (
	web     = report.Ref{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}
	errBoom = errors.New("boom")
)

func TestRefCompare(t *testing.T) {
	ordered := []report.Ref{{Group: "z", Kind: "A", Namespace: "z", Name: "z"}, {Kind: "B", Name: "z"},
		{Kind: "B", Namespace: "a", Name: "a"}, {Kind: "B", Namespace: "a", Name: "b"}, {Group: "a", Kind: "B", Name: "a"}}
	for i, a := range ordered {
		for j, b := range ordered {
			if got := a.Compare(b); got < 0 != (i < j) || got > 0 != (i > j) {
				t.Errorf("%s against %s gave %d", a, b, got)
			}
		}
	}
}

func TestChanged(t *testing.T) {
	for want, actions := range map[bool][]report.Action{
		true:  {report.Created, report.Configured, report.Recreated, report.Deleted, report.Kept},
		false: {"", report.Unchanged, report.InUse, report.Pending, report.Held, report.Stuck, report.Paused, report.Failed},
	} {
		for _, action := range actions {
			if action.Changed() != want {
				t.Errorf("%q: Changed is not %v", action, want)
			}
		}
	}
}

func TestEntryString(t *testing.T) {
	for want, entry := range map[string]report.Entry{
		"created Namespace shop":                     {Action: report.Created, Ref: report.Ref{Kind: "Namespace", Name: "shop"}},
		"held Deployment.apps shop/web: waits":       {Action: report.Held, Ref: web, Message: "waits"},
		"failed Deployment.apps shop/web: boom":      {Action: report.Failed, Ref: web, Err: &report.Error{Ref: web, Err: errBoom}},
		"pending Deployment.apps shop/web (for 0s)":  {Action: report.Pending, Ref: web, Since: time.Now().Add(time.Hour)},
		"stuck Deployment.apps shop/web: x (for 2h)": {Action: report.Stuck, Ref: web, Message: "x", Since: time.Now().Add(-2 * time.Hour)},
	} {
		got := entry.String()
		if hours, _, ok := strings.Cut(got, "2h"); ok {
			got = hours + "2h)"
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEntries(t *testing.T) {
	for name, c := range map[string]struct {
		entries      report.Entries
		done, failed bool
		retry        time.Duration
	}{
		"none":    {done: true},
		"ready":   {entries: report.Entries{{Action: report.Created}, {Action: report.InUse, RetryAfter: time.Hour}}, done: true, retry: time.Hour},
		"waiting": {entries: report.Entries{{RetryAfter: time.Minute}, {Waiting: true}, {RetryAfter: time.Second}, {RetryAfter: -1}}, retry: time.Second},
		"failed":  {entries: report.Entries{{}, {Action: report.Created, Err: errBoom}}, failed: true},
	} {
		if es := c.entries; es.Done() != c.done || (es.Err() != nil) != c.failed || es.Status().RetryAfter != c.retry {
			t.Errorf("%s: got %v, %v and %v", name, es.Done(), es.Err(), es.Status().RetryAfter)
		}
	}
}

func TestStatusNamesWhatIsDueBeforeWhatIsHeld(t *testing.T) {
	held := report.Entry{Ref: report.Ref{Kind: "K", Name: "held"}, Action: report.Held, Waiting: true}
	due := report.Entry{Ref: report.Ref{Kind: "K", Name: "due"}, Action: report.Created, Waiting: true, Message: "0/1"}
	for want, entries := range map[string]report.Entries{
		"":                        {{Ref: web, Message: "kept"}},
		"waiting for K held":      {held},
		"waiting for K due (0/1)": {held, due},
		"waiting for K held, K held, K held, and 2 more": {held, held, held, held, held},
	} {
		if got := entries.Status(); got.Message != want || got.Done != (want == "") {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}

func TestErrNamesAFewAndHoldsAll(t *testing.T) {
	var entries report.Entries
	for i := range 5000 {
		entries = append(entries, report.Entry{Err: fmt.Errorf("e%d", i)})
	}
	entries[4999].Err = &report.Error{Ref: web, Err: errBoom}
	for n, want := range map[int]string{1: "e0", 5: "e0; e1; e2; e3; e4", 5000: "e0; e1; e2; e3; e4; and 4995 more"} {
		if got := entries[:n].Err().Error(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	var named *report.Error
	if err := entries.Err(); !errors.Is(err, errBoom) || !errors.As(err, &named) || named.Ref != web {
		t.Errorf("the last failure cannot be found in %v", err)
	}
}

func TestIsPermanent(t *testing.T) {
	permanent, passing := &report.Error{Ref: web, Err: errBoom, Permanent: true}, &report.Error{Ref: web, Err: errBoom}
	for want, errs := range map[bool][]error{
		true: {permanent, fmt.Errorf("x: %w", permanent), errors.Join(permanent, report.Entries{{Err: permanent}}.Err())},
		false: {nil, errBoom, passing, fmt.Errorf("x: %w", passing), errors.Join(permanent, errBoom),
			report.Entries{{Err: permanent}, {Err: passing}}.Err(), &report.Error{Ref: web, Err: permanent}},
	} {
		for i, err := range errs {
			if report.IsPermanent(err) != want {
				t.Errorf("case %d, %v: IsPermanent is not %v", i, err, want)
			}
		}
	}
}
