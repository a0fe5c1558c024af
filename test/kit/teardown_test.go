package kit_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

func TestAKindWhoseCRDServesNoVersionStaysInTheRecord(t *testing.T) {
	for _, readable := range []bool{true, false} {
		t.Run(fmt.Sprint("the CRD can be read: ", readable), func(t *testing.T) {
			c := kitrig.New(t)
			group := c.NS + ".example.com"
			// The plural is not the one that would be guessed.
			crd := rig.Set(rig.Set(rig.CRD(group), "metadata.name", "gizmos."+group), "spec.names.plural", "gizmos")
			gadget, config, dropped := rig.Gadget(group, "gadget"), rig.ConfigMap("config"), rig.ConfigMap("dropped")
			serve := func(served bool) {
				c.Edit(crd, func(live *rig.Object) {
					rig.Field(live, "spec.versions").([]any)[0].(map[string]any)["served"] = served
				})
				rig.Eventually(t, func() error {
					_, err := discovery.NewDiscoveryClientForConfigOrDie(c.REST).ServerResourcesForGroupVersion(group + "/v1")
					if (err == nil) != served {
						return fmt.Errorf("discovery gives %s", fmt.Sprint(err)) // it may be nil
					}
					return nil
				})
			}
			c.Create(crd)
			serve(true)
			rig.Eventually(t, func() error { _, err := c.Sync(gadget, config, dropped); return err })
			serve(false)
			c.Restart()

			if readable {
				_, err := c.Fails(c.Syncing(config))
				rig.WantError(t, err, "gizmos."+group, "serves no version")
				c.Want(rig.Intact, dropped)
				c.Delete(c.Parent)
				_, err = c.Fails(c.Teardown)
				rig.WantError(t, err, "serves no version")
				serve(true)
				rig.Eventually(t, func() error { res, err := c.Teardown(); return errors.Join(err, kitrig.Done(res)) })
				c.Want(rig.Gone, gadget)
				return
			}
			c.Inject(func(req clustertest.Request, _ func() error) error {
				if req.Resource == "customresourcedefinitions" {
					return apierrors.NewForbidden(schema.GroupResource{Resource: req.Resource}, "", errors.New("said the test"))
				}
				return nil
			})
			c.Converge(config)
			c.Want(rig.Gone, dropped)
			rig.WantText(t, c.Get(c.Parent).GetAnnotations()["reconcilekit.io/set"], "Gadget."+group)
			c.Until(func() (kitResult, error) { c.Recorder.Reset(); return c.Sync(config) }, func(kitResult) error {
				if requests := c.Recorder.Requests(); len(requests) > 0 {
					return fmt.Errorf("an idle pass sent %v", requests)
				}
				return nil
			})
			serve(true)
			c.Restart()
			rig.Eventually(t, func() error { _, err := c.Sync(config); return errors.Join(err, c.Are(rig.Gone, gadget)) })
		})
	}
}

func TestAnAggregatedClusterRoleGoesBeforeTheRolesThatFeedIt(t *testing.T) {
	for name, setup := range map[string]func(*kitrig.Case){"watched": func(*kitrig.Case) {}, "unwatched": unwatched} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, setup)
			feeding := func(role *rig.Object, level string) *rig.Object {
				return rig.Set(role, "metadata.labels.feeds", c.NS+level)
			}
			aggregate := func(name string) *rig.Object {
				return rig.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s%s},
  aggregationRule: {clusterRoleSelectors: [{matchLabels: {feeds: %[1]s%[2]s}}]}}`, c.NS, name)
			}
			desired := []*rig.Object{aggregate("-top"), feeding(aggregate("-middle"), "-top"), feeding(rig.ClusterRole(c.NS+"-base", "wave=1"), "-middle")}
			c.Until(c.Syncing(desired...), field(c, desired[0], "rules", rig.Field(desired[2], "rules")))
			current(t, c, desired...)
			c.Finish()
			wantNames(t, names(c, "delete"), c.NS+"-top", c.NS+"-middle", c.NS+"-base")
			c.Want(rig.Gone, desired...)
		})
	}
}

// processing lists, before the real one, a resource for Widgets that can only be created.
type processing struct{ http.RoundTripper }

func (p processing) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := p.RoundTripper.RoundTrip(req)
	if err != nil || req.URL.Path != "/apis/test.reconcilekit.io/v1" && req.URL.Path != "/apis/test.reconcilekit.io/v2" {
		return resp, err
	}
	var list metav1.APIResourceList
	err = errors.Join(json.NewDecoder(resp.Body).Decode(&list), resp.Body.Close())
	list.APIResources = slices.Insert(list.APIResources, 0, metav1.APIResource{Name: "processedwidgets", Kind: "Widget", Namespaced: true, Verbs: []string{"create"}})
	body, errEncode := json.Marshal(list)
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return resp, errors.Join(err, errEncode)
}

func TestOfTwoResourcesForAKindTheOneThatCanBeListedIsUsed(t *testing.T) {
	c := kitrig.New(t, func(c *kitrig.Case) {
		c.REST.Wrap(func(rt http.RoundTripper) http.RoundTripper { return processing{rt} })
	})
	widget := rig.Widget("widget")
	c.Converge(widget)
	c.Restart()
	c.Finish()
	c.Want(rig.Gone, widget)
	rig.Equal(t, "lists of the other one", count(c, listsOf("processedwidgets")), 0)
}

// reviewingDeletes returns a configuration whose webhooks, by name and clientConfig, review the deletes of Widgets in the namespace.
func reviewingDeletes(c *kitrig.Case, hooks ...string) *rig.Object {
	var all []string
	for i := 0; i < len(hooks); i += 2 {
		all = append(all, fmt.Sprintf(`{name: %s, admissionReviewVersions: [v1], sideEffects: None, clientConfig: %s,
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}},
  rules: [{apiGroups: [test.reconcilekit.io], apiVersions: ["*"], resources: [widgets], operations: [DELETE]}]}`, hooks[i], hooks[i+1], c.NS))
	}
	return rig.YAML(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s}, webhooks: [%s]}`,
		c.NS, strings.Join(all, ", "))
}

// denying returns the clientConfig of a webhook that says no, and a function that stops it.
func denying(t *testing.T) (string, func()) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "it has data"}}
			_ = json.NewEncoder(w).Encode(review) // the API server reports a broken reply
		}
	}))
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return fmt.Sprintf(`{url: %q, caBundle: %q}`, server.URL, base64.StdEncoding.EncodeToString(ca)), server.Close
}

func TestATeardownGetsPastTheSetsOwnDeadWebhookOnlyAfterTheTimeout(t *testing.T) {
	widget := rig.Widget("widget")
	// blocked deletes the parent of a Widget that the configuration is to review.
	blocked := func(t *testing.T, c *kitrig.Case, configuration *rig.Object) {
		c.Converge(configuration, widget)
		rig.Eventually(t, func() error {
			if c.Client.Delete(t.Context(), c.Placed(widget), client.DryRunAll) == nil {
				return errors.New("the webhook is not called yet")
			}
			return nil
		})
		c.Delete(c.Parent)
	}
	stillFails := func(t *testing.T, c *kitrig.Case, configuration *rig.Object, text string) {
		t.Helper()
		for range 3 {
			res, _ := c.Fails(c.Teardown)
			rig.WantText(t, res.Condition().Message, text)
		}
		c.Want(rig.Intact, widget, configuration)
	}
	dead := func(t *testing.T) string {
		config, stop := denying(t)
		stop()
		return config
	}
	t.Run("it does not answer", func(t *testing.T) {
		c := kitrig.New(t)
		configuration := reviewingDeletes(c, "dead.example.com", dead(t))
		blocked(t, c, configuration)
		for _, c.Options.Order.StuckTimeout = range []time.Duration{0, time.Hour} {
			stillFails(t, c, configuration, `webhook "dead.example.com"`)
		}
		c.Options.Order.StuckTimeout = 2 * time.Second
		rig.Eventually(t, func() error {
			c.Restart() // no process sees all of that time
			res, err := c.Teardown()
			return errors.Join(err, kitrig.Done(res))
		})
		c.Want(rig.Gone, widget, configuration, c.Parent)
	})
	t.Run("its configuration is kept", func(t *testing.T) {
		c := kitrig.New(t)
		c.Options.Order.StuckTimeout = time.Nanosecond
		configuration := rig.With(reviewingDeletes(c, "dead.example.com", dead(t)), "keep=always")
		blocked(t, c, configuration)
		stillFails(t, c, configuration, `webhook "dead.example.com"`)
	})
	t.Run("it says no", func(t *testing.T) {
		c := kitrig.New(t)
		c.Options.Order.StuckTimeout = time.Nanosecond
		config, _ := denying(t)
		configuration := reviewingDeletes(c, "strict.example.com", config)
		blocked(t, c, configuration)
		stillFails(t, c, configuration, "it has data")
	})
	t.Run("its neighbour says no", func(t *testing.T) {
		c := kitrig.New(t)
		c.Options.Order.StuckTimeout = time.Nanosecond
		config, _ := denying(t)
		configuration := reviewingDeletes(c, "dead.example.com", dead(t), "strict.example.com", config)
		blocked(t, c, configuration)
		stillFails(t, c, configuration, "example.com")
	})
}

func TestBadOptionsStopATeardownOnlyIfTheyBearOnWhatIsDeleted(t *testing.T) {
	c := kitrig.New(t, unwatched)
	c.Options.Order.Stages = []string{"db", "app"}
	c.Converge(rig.ConfigMap("db", "stage=db"), rig.ConfigMap("app", "stage=app"))
	c.Delete(c.Parent)
	c.Options.Order.Stages = []string{"app", "db", "app", ""}
	c.Options.Apply.IgnoreFields = map[schema.GroupKind][]string{{Kind: "ConfigMap"}: {"data[unclosed"}}
	c.Options.Prune.Keep = "forever"
	_, err := c.Teardown()
	rig.WantError(t, err, `"forever"`)
	wantNames(t, names(c, "delete"))

	c.Options.Prune.Keep = ""
	c.Finish()
	wantNames(t, names(c, "delete"), "app", "db")
}
