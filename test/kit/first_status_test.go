package kit_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

func TestANewCustomResourceHoldsWhatComesAfterItUntilItHasAStatus(t *testing.T) {
	widget, other := rig.Widget("widget"), rig.ConfigMap("other")
	for name, tc := range map[string]struct {
		desired func(*kitrig.Case) []*rig.Object
		// state is that of other, for as long as it is held.
		state string
	}{
		"a later wave": {func(*kitrig.Case) []*rig.Object { return []*rig.Object{widget, rig.With(other, "wave=1")} }, rig.Gone},
		"a dependent": {func(c *kitrig.Case) []*rig.Object {
			return []*rig.Object{widget, rig.With(other, waves.DependsOnAnnotation+"=test.reconcilekit.io/namespaces/"+c.NS+"/Widget/widget")}
		}, rig.Gone},
		"the prune": {func(c *kitrig.Case) []*rig.Object { c.Converge(other); return []*rig.Object{widget} }, rig.Intact},
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t)
			desired := tc.desired(c)
			res := pass(t, c.Syncing(desired...))
			rig.WantText(t, res.Condition().Message, "/widget", "no status yet")
			if after := res.Requeue().RequeueAfter; after <= 0 || after > 10*time.Second {
				t.Errorf("it looks again after %v", after)
			}
			c.Want(tc.state, other)
			c.PatchStatus(widget, `status: {conditions: [{type: Ready, status: "False", message: starting}]}`)
			c.Until(c.Syncing(desired...), says("starting"))
			c.PatchStatus(widget, `status: {conditions: [{type: Ready, status: "True"}]}`)
			c.Converge(desired...)
		})
	}
}

func TestACustomResourceWithNoStatusIsReadyAtOnceIfNothingWaitsOrNoneCanCome(t *testing.T) {
	c := kitrig.New(t)
	widget, before := rig.Widget("widget"), rig.ConfigMap("before", "wave=-1")
	res := pass(t, c.Syncing(before, widget, rig.ConfigMap("beside")))
	rig.Must(t, kitrig.Done(res))
	rig.Equal(t, "the requeue", res.Requeue().RequeueAfter, 0)

	c.Parent = c.Create(rig.App("second"))
	group := c.NS + ".example.com"
	res = c.Until(c.Syncing(rig.CRD(group), rig.Gadget(group, "gadget"), later), state(c, rig.Intact, rig.Gadget(group, "gadget")))
	rig.Must(t, kitrig.Done(res))
}

// ahead makes the server's clock seem a year ahead of ours.
type ahead struct{ http.RoundTripper }

func (a ahead) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := a.RoundTripper.RoundTrip(req)
	if err != nil || !strings.Contains(req.URL.Path, "/widgets/") {
		return resp, err
	}
	body, err := io.ReadAll(resp.Body)
	stamp := func(year int) []byte { return fmt.Appendf(nil, `"creationTimestamp":"%d`, year) }
	year := time.Now().UTC().Year()
	err = errors.Join(err, resp.Body.Close())
	resp.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, stamp(year), stamp(year+1))))
	return resp, err
}

func TestTheWaitForAFirstStatusEndsWhateverTheServersClock(t *testing.T) {
	for name, setup := range map[string]func(*kitrig.Case){
		"the same": func(*kitrig.Case) {},
		"ahead":    func(c *kitrig.Case) { c.REST.Wrap(func(rt http.RoundTripper) http.RoundTripper { return ahead{rt} }) },
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, setup)
			widget, edits := rig.Widget("widget"), 0
			entry(t, pass(t, c.Syncing(widget, later)), report.Held, later)
			c.Until(func() (kitResult, error) {
				edits++
				c.Patch(widget, `metadata: {annotations: {edits: "%d"}}`, edits) // so that it is judged anew
				return c.Sync(widget, later)
			}, kitrig.Done)
		})
	}
}

func TestWavesAloneWaitForTheFirstStatusOfAKindWhoseCRDIsInThePlan(t *testing.T) {
	c := kitrig.New(t, unwatched)
	group := c.NS + ".example.com"
	crd, gadget := rig.CRD(group), c.Placed(rig.Gadget(group, "gadget"))
	crd.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)["subresources"] = map[string]any{"status": map[string]any{}}
	apply := func() (kitResult, error) { return applyAlone(c.Hands, nil, crd, gadget, c.Placed(later)) }
	rig.Eventually(t, func() error {
		res, err := apply()
		if message := res.Entries.Status().Message; !strings.Contains(message, "no status yet") {
			return errors.Join(err, errors.New(message))
		}
		return nil
	})
	c.Want(rig.Gone, later)
	c.PatchStatus(gadget, `status: {phase: Fine}`)
	pass(t, apply)
	c.Want(rig.Intact, later)
}
