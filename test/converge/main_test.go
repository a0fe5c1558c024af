// Package converge_test shows, on a real control plane, that each valid change
// arrives, in place if an update can make it, and that no other write is sent.
package converge_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestMain(m *testing.M) { rig.Main(m) }

// newCase has no watch, so that each pass sees the latest edit and its requests can be counted.
func newCase(t *testing.T, setup ...func(*kitrig.Case)) *kitrig.Case {
	t.Helper()
	return kitrig.New(t, append(setup, func(c *kitrig.Case) { c.Unwatched, c.Options.Order.NoWait = true, true })...)
}

func recreate(c *kitrig.Case) { c.Options.Recreate = true }

const podSpec = "spec.template.spec"

// deployment takes more fields for its spec, its Pod spec and its container, each as YAML that ends in a comma.
func deployment(spec, pod, container string) *rig.Object {
	return rig.YAML(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {%s selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {%s containers: [{%s name: app, image: "web:1"}]}}}}`, spec, pod, container)
}

func service(spec string, args ...any) *rig.Object {
	return rig.YAML(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {%s}}`, fmt.Sprintf(spec, args...))
}

func gadget(c *kitrig.Case, version, spec string) *rig.Object {
	return rig.YAML(`{apiVersion: %s/%s, kind: Gadget, metadata: {name: gadget}, spec: %s}`, group(c), version, spec)
}

func group(c *kitrig.Case) string { return c.NS + ".example.com" }

// version is one version of a CRD, whose spec has that schema.
func version(name string, storage bool, schema string) any {
	return rig.YAML(`{name: %s, served: true, storage: %v, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, %s}}}}}`,
		name, storage, schema).Object
}

func crd(c *kitrig.Case, versions ...any) *rig.Object {
	return rig.Set(rig.CRD(group(c)), "spec.versions", versions)
}

// awaitValid waits until the server has taken in a CRD so far that obj could be created.
func awaitValid(c *kitrig.Case, obj *rig.Object) {
	c.T.Helper()
	rig.Eventually(c.T, func() error {
		return client.IgnoreAlreadyExists(c.Client.Create(c.T.Context(), c.Placed(obj), client.DryRunAll, client.FieldValidation("Strict")))
	})
}

// serve answers each review on loopback, and returns the clientConfig that leads there.
func serve(t *testing.T, answer func(request map[string]any) map[string]any) (map[string]any, *httptest.Server) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review map[string]any
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		request := review["request"].(map[string]any)
		response := answer(request)
		response["uid"], review["response"] = request["uid"], response
		_ = json.NewEncoder(w).Encode(review) // the API server reports a broken reply
	}))
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return map[string]any{"url": server.URL, "caBundle": base64.StdEncoding.EncodeToString(ca)}, server
}

// sync is one pass that must not fail.
func sync(c *kitrig.Case, desired ...*rig.Object) reconcilekit.Result {
	c.T.Helper()
	res, err := c.Sync(desired...)
	rig.Must(c.T, err)
	return res
}

func preview(c *kitrig.Case, desired ...*rig.Object) report.Entry {
	c.T.Helper()
	c.Recorder.Reset()
	res, err := c.Kit.Preview(c.T.Context(), c.Get(c.Parent), kitrig.Objects(desired...), c.Options)
	rig.Must(c.T, err)
	wantNoWrite(c)
	return res.Entries[0]
}

// sent returns the writes and dry runs for members, as in "apply 422, patch? 200". A dry run has the question mark.
func sent(c *kitrig.Case) string {
	var all []string
	for _, r := range c.Recorder.Requests() {
		if r.Resource != "apps" && r.DryRun {
			all = append(all, fmt.Sprint(r.Verb, "? ", r.Code))
		} else if r.Resource != "apps" && r.IsWrite() {
			all = append(all, fmt.Sprint(r.Verb, " ", r.Code))
		}
	}
	return strings.Join(all, ", ")
}

func wantSent(c *kitrig.Case, want string) {
	c.T.Helper()
	if got := sent(c); got != want {
		c.T.Fatalf("got the requests %q, want %q", got, want)
	}
}

func wantNoWrite(c *kitrig.Case) {
	c.T.Helper()
	if writes := c.Recorder.Writes(); len(writes) > 0 {
		c.T.Fatalf("got %v, want no write", writes)
	}
}

// wantAtRest asserts that neither the next pass nor a new process writes or tries to.
func wantAtRest(c *kitrig.Case, desired ...*rig.Object) {
	c.T.Helper()
	c.Recorder.Reset()
	sync(c, desired...)
	c.Restart()
	sync(c, desired...)
	wantSent(c, "")
}

func wantSame(c *kitrig.Case, before *rig.Object) {
	c.T.Helper()
	if live := c.Get(before); live.GetUID() != before.GetUID() || live.GetDeletionTimestamp() != nil {
		c.T.Fatalf("%s %s was deleted", before.GetKind(), before.GetName())
	}
}

// jsonPatch is an edit by hand, written as YAML.
func jsonPatch(c *kitrig.Case, obj *rig.Object, ops string) {
	c.T.Helper()
	data, err := json.Marshal(rig.YAML(`ops: %s`, ops).Object["ops"])
	rig.Must(c.T, err)
	rig.Must(c.T, c.Client.Patch(c.T.Context(), c.Placed(obj), client.RawPatch("application/json-patch+json", data)))
}

// leaves flattens a value into paths and their values. An item goes by its port or name, if it has one.
func leaves(value any) map[string]string {
	all := map[string]string{}
	var walk func(string, any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, field := range value {
				walk(path+"."+key, field)
			}
			if len(value) == 0 {
				all[path] = "{}"
			}
		case []any:
			if len(value) == 0 {
				all[path] = "[]"
			}
			for i, item := range value {
				fields, _ := item.(map[string]any)
				ids := []any{fields["port"], fields["containerPort"], fields["mountPath"], fields["name"], i}
				walk(fmt.Sprintf("%s[%v]", path, ids[slices.IndexFunc(ids, func(id any) bool { return id != nil })]), item)
			}
		default:
			all[path] = fmt.Sprint(value)
		}
	}
	walk("", value)
	return all
}

// wantSpec takes paths below the live spec, as leaves writes them, and their values. "" means that nothing is there.
func wantSpec(c *kitrig.Case, obj *rig.Object, want map[string]string) {
	c.T.Helper()
	got := leaves(c.Get(obj).Object["spec"])
	for path, value := range want {
		if got[path] != value {
			c.T.Errorf("%s is %q, want %q", path, got[path], value)
		}
		for below := range got {
			if strings.HasPrefix(below, path+".") || strings.HasPrefix(below, path+"[") {
				c.T.Errorf("%s is still there", below)
			}
		}
	}
}
