package inplace_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/inplace"
	"github.com/reconcilekit/reconcilekit/report"
)

type object = unstructured.Unstructured

const (
	deployment = "apiVersion: apps/v1, kind: Deployment"
	daemonSet  = "apiVersion: apps/v1, kind: DaemonSet"
	service    = "apiVersion: v1, kind: Service"
	pod        = "apiVersion: v1, kind: Pod"
	widget     = "apiVersion: example.com/v1, kind: Widget"
)

func parse(kind, spec string) *object {
	obj := &object{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, `{%s, metadata: {name: it}, spec: %s}`, kind, spec), obj); err != nil {
		panic(err)
	}
	return obj
}

// stored returns a live object. ours and theirs are what "operator" and "person" own of its spec, in the form of managedFields.
func stored(kind, spec, ours, theirs string) *object {
	obj := parse(kind, spec)
	var entries []any
	for _, owner := range [][3]string{{"operator", "Apply", ours}, {"person", "Update", theirs}} {
		if owner[2] != "" {
			entries = append(entries, map[string]any{"manager": owner[0], "operation": owner[1], "apiVersion": obj.GetAPIVersion(),
				"fieldsType": "FieldsV1", "fieldsV1": map[string]any{"f:spec": parse(kind, owner[2]).Object["spec"]}})
		}
	}
	obj.Object["metadata"] = map[string]any{"name": "it", "uid": "uid-1", "resourceVersion": "7", "managedFields": entries}
	return obj
}

func change(desired string, live *object) inplace.Change {
	gvk := live.GroupVersionKind()
	return inplace.Change{Ref: report.Ref{Group: gvk.Group, Kind: gvk.Kind, Name: "it"}, Live: live, Manager: "operator", New: true,
		Desired: parse(fmt.Sprintf("apiVersion: %s, kind: %s", live.GetAPIVersion(), gvk.Kind), desired)}
}

func specOf(obj *object) string {
	text, _ := json.Marshal(obj.Object["spec"]) // it was decoded from JSON
	return string(text)
}

// rule stands for the server's validation of an object.
type rule func(*object) error

func accept(*object) error { return nil }

// notBoth refuses a spec whose JSON holds both texts.
func notBoth(a, b, message string) rule {
	return func(obj *object) error {
		if spec := specOf(obj); !strings.Contains(spec, a) || !strings.Contains(spec, b) {
			return nil
		}
		return apierrors.NewInvalid(schema.GroupKind{}, "it", field.ErrorList{field.Forbidden(field.NewPath("spec"), message)})
	}
}

func inWebhook(check rule) rule {
	return func(obj *object) error {
		err := check(obj)
		var status *apierrors.StatusError
		if errors.As(err, &status) {
			status.ErrStatus.Message = `admission webhook "w" denied the request: ` + status.ErrStatus.Message
		}
		return err
	}
}

// dryRun carries out a patch, which sets and removes only top-level fields, and checks its preconditions and the rule.
func dryRun(t *testing.T, live *object, check rule) inplace.DryRun {
	return func(patch []byte) (*object, error) {
		var ops []struct {
			Op, Path string
			Value    any
		}
		if err := json.Unmarshal(patch, &ops); err != nil {
			t.Fatal(err)
		}
		result := live.DeepCopy()
		delete(result.Object, "metadata")
		for _, op := range ops {
			result.Object[op.Path[1:]] = op.Value
			if op.Op == "remove" {
				delete(result.Object, op.Path[1:])
			}
		}
		if result.GetUID() != live.GetUID() || result.GetResourceVersion() != live.GetResourceVersion() {
			t.Errorf("the patch is not pinned: %s", patch)
		}
		return result, check(result)
	}
}

func TestFind(t *testing.T) {
	exclusive := notBoth(`"a"`, `"b"`, "a and b exclude each other")
	defaulted := stored(deployment, `{size: 1, b: 1, other: 1}`, `{"f:size": {}}`, "")
	edited := func(kind string) *object {
		return stored(kind, `{size: 1, b: 1, note: x}`, `{"f:size": {}}`, `{"f:b": {}, "f:note": {}}`)
	}
	const theirs = `.spec.b, which belongs to "person"`
	ignored, err := fields.ParsePaths("spec.b")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		live    *object
		desired string
		adjust  func(*inplace.Change)
		// onUpdate is exclusive unless it is set, and onCreate is the same as onUpdate.
		onUpdate, onCreate rule
		// Either spec and removed describe the patch, or refusal is part of the error.
		spec, removed, refusal string
		undoesEdit, retried    bool
	}{
		"nothing is in the way": {live: edited(deployment), desired: `{size: 2}`, spec: `{b: 1, note: x, size: 2}`},
		"a dropped field goes unless it is shared": {
			live: stored(widget, `{a: 1, c: 1, size: 1}`, `{"f:a": {}, "f:c": {}, "f:size": {}}`, `{"f:c": {}}`), desired: `{size: 1}`,
			spec: `{c: 1, size: 1}`},
		"a default goes":       {live: defaulted, spec: `{a: 1, other: 1, size: 1}`, removed: "spec.b"},
		"an edit goes":         {live: edited(deployment), spec: `{a: 1, note: x, size: 1}`, removed: "spec.b", undoesEdit: true},
		"but not with NoForce": {live: edited(deployment), adjust: func(c *inplace.Change) { c.NoForce = true }, refusal: theirs},
		"an earlier manager's field counts as ours": {live: edited(deployment), spec: `{a: 1, size: 1}`,
			adjust: func(c *inplace.Change) { c.Earlier = []string{"person"} }},
		"an ignored field stays": {live: defaulted, adjust: func(c *inplace.Change) { c.Ignored = ignored }, refusal: ".spec.b, which is ignored"},

		"a lock stays":                    {live: edited(deployment), onCreate: accept, refusal: theirs},
		"a webhook's lock is tried again": {live: edited(deployment), onUpdate: inWebhook(exclusive), onCreate: accept, refusal: theirs, retried: true},
		"nothing goes to make room":       {live: edited(deployment), onUpdate: notBoth(`"a"`, `"b"`, "too many fields"), refusal: theirs},

		"a custom resource keeps an edit when we change it": {live: edited(widget), refusal: theirs},
		"it loses an edit that displaced our field": {live: edited(widget), adjust: func(c *inplace.Change) { c.New = false },
			spec: `{a: 1, note: x, size: 1}`, removed: "spec.b", undoesEdit: true},

		"only the offending key of a map goes": {
			live: stored(deployment, `{size: 1, extra: {b: 1, c: 1}}`, `{"f:size": {}}`, `{"f:extra": {"f:b": {}, "f:c": {}}}`),
			spec: `{a: 1, extra: {c: 1}, size: 1}`, removed: "spec.extra.b", undoesEdit: true},
		"only the offending item of a list goes": {
			live: stored(deployment, `{items: [{name: old}, {name: b}, {name: c}]}`, `{"f:items": {'k:{"name":"old"}': {".": {}, "f:name": {}}}}`,
				`{"f:items": {'k:{"name":"b"}': {".": {}, "f:name": {}}, 'k:{"name":"c"}': {".": {}, "f:name": {}}}}`),
			desired: `{items: [{name: a}]}`, spec: `{items: [{name: c}, {name: a}]}`, removed: `spec.items[name="b"]`, undoesEdit: true},

		"no removal helps": {live: defaulted, onUpdate: notBoth(`"a"`, `"size"`, "field is immutable"), refusal: "field is immutable"},
		"a dry run fails": {live: defaulted, refusal: "etcd is down", retried: true, onUpdate: func(obj *object) error {
			return cmp.Or[error](exclusive(obj), apierrors.NewServiceUnavailable("etcd is down"))
		}},
		"a headless Service gets no address": {live: stored(service, `{clusterIP: None}`, `{"f:clusterIP": {}}`, ""), desired: `{}`,
			refusal: `cannot change from "None"`},
	} {
		t.Run(name, func(t *testing.T) {
			ch := change(cmp.Or(c.desired, `{size: 1, a: 1}`), c.live.DeepCopy())
			if c.adjust != nil {
				c.adjust(&ch)
			}
			if c.onUpdate == nil {
				c.onUpdate = exclusive
			}
			if c.onCreate == nil {
				c.onCreate = c.onUpdate
			}
			got, err := ch.Find(dryRun(t, c.live, c.onUpdate), c.onCreate)
			switch {
			case fmt.Sprint(ch.Live) != fmt.Sprint(c.live):
				t.Errorf("the live object was changed to %v", ch.Live)
			case c.refusal != "":
				permanent := report.IsPermanent(fail.On(ch.Ref, err))
				if !strings.Contains(fmt.Sprint(err), c.refusal) || permanent == c.retried {
					t.Errorf("got %v, permanent: %v; want %q", err, permanent, c.refusal)
				}
			case err != nil:
				t.Error(err)
			case specOf(got.Result) != specOf(parse(widget, c.spec)) || strings.Join(got.Removed, " ") != c.removed || got.UndoesEdit != c.undoesEdit:
				t.Errorf("got %s without %q, undoing an edit: %v", specOf(got.Result), got.Removed, got.UndoesEdit)
			}
		})
	}
}

func TestWhatLingers(t *testing.T) {
	inPod := func(spec string) string { return `{template: {spec: ` + spec + `}}` }
	ownedInPod := func(owned string) string { return `{"f:template": {"f:spec": ` + owned + `}}` }
	account, ownedAccount := inPod(`{serviceAccountName: old, serviceAccount: old}`), ownedInPod(`{"f:serviceAccountName": {}}`)
	image := func(name string) string { return inPod(`{containers: [{name: app, image: "` + name + `"}]}`) }
	pulled := inPod(`{containers: [{name: app, image: web, imagePullPolicy: Always}]}`)
	ownedInApp := func(field string) string {
		return ownedInPod(`{"f:containers": {'k:{"name":"app"}': {"f:` + field + `": {}}}}`)
	}
	rolling := `{template: {spec: {}}, updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0}}}`
	for name, c := range map[string]struct {
		live    *object
		desired string
		want    bool
	}{
		"a dropped account":           {stored(deployment, account, ownedAccount, ""), inPod(`{}`), true},
		"another account":             {stored(deployment, account, ownedAccount, ""), inPod(`{serviceAccountName: new}`), false},
		"somebody else's account":     {stored(deployment, account, "", ownedAccount), inPod(`{}`), false},
		"the pull policy of latest":   {stored(deployment, pulled, ownedInApp("image"), ""), image("web:1"), true},
		"a port is no tag":            {stored(deployment, pulled, ownedInApp("image"), ""), image("registry:5000/web"), false},
		"somebody else's pull policy": {stored(deployment, pulled, ownedInApp("image"), ownedInApp("imagePullPolicy")), image("web:1"), false},
		"a DaemonSet's rollingUpdate": {stored(daemonSet, rolling, "", ""), `{template: {spec: {}}, updateStrategy: {type: OnDelete}}`, true},
		"a dropped clusterIP: None":   {stored(service, `{clusterIP: None}`, `{"f:clusterIP": {}}`, ""), `{}`, true},
		"an adopted headless Service": {stored(service, `{clusterIP: None}`, "", `{"f:clusterIP": {}}`), `{}`, false},
		"a list that is emptied":      {stored(widget, `{items: [{name: a}]}`, `{"f:items": {'k:{"name":"a"}': {}}}`, ""), `{items: []}`, true},
		"an atomic list":              {stored(widget, `{items: [{name: a}]}`, `{"f:items": {}}`, ""), `{items: []}`, false},
	} {
		ch := change(c.desired, c.live)
		if got := ch.Lingers(); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
		ch.New = false
		if ch.Lingers() {
			t.Errorf("%s lingers although the desired object has not changed", name)
		}
	}
}

func TestWhichFieldsStopARecreation(t *testing.T) {
	for name, c := range map[string]struct {
		live *object
		want bool
	}{
		"a person's field in a custom resource": {stored(widget, `{size: 1, protected: true}`, `{"f:size": {}}`, `{"f:protected": {}}`), true},
		"a default":                             {stored(widget, `{size: 1, protected: true}`, `{"f:size": {}}`, ""), false},
		"a field that we desire too":            {stored(widget, `{size: 1}`, "", `{"f:size": {}}`), false},
		"a person's field in a built-in kind":   {stored(deployment, `{size: 1, paused: true}`, `{"f:size": {}}`, `{"f:paused": {}}`), false},
	} {
		if err := change(`{size: 2}`, c.live).CheckLocks(); (err != nil) != c.want {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAReplacementMayUseWhatItsPredecessorHolds(t *testing.T) {
	quota := func(used, limit string) rule {
		return func(*object) error {
			cause := fmt.Errorf("exceeded quota: q, requested: x=1, used: %s, limited: %s", used, limit)
			return apierrors.NewForbidden(schema.GroupResource{Resource: "things"}, "it", cause)
		}
	}
	allocated := notBoth("nodePort", "3008", "provided port is already allocated")
	ports := func(list string) string { return `{type: NodePort, ports: [` + list + `]}` }
	held := stored(service, ports(`{port: 80, nodePort: 30080}`), "", "")
	cpu := func(amount string) string {
		return `{containers: [{name: app, resources: {requests: {cpu: ` + amount + `}}}]}`
	}
	running, plain := stored(pod, cpu("500m"), `{"f:containers": {}}`, ""), stored(widget, `{}`, "", "")
	for name, c := range map[string]struct {
		live   *object
		fresh  string
		create rule
		want   bool
	}{
		"its own node port":       {held, ports(`{port: 81, nodePort: 30080}`), allocated, true},
		"somebody else's":         {held, ports(`{port: 80, nodePort: 30081}`), allocated, false},
		"its own, twice":          {held, ports(`{port: 80, nodePort: 30080}, {port: 81, nodePort: 30080}`), allocated, false},
		"a full count":            {plain, `{}`, quota("count/widgets.example.com=2", "count/widgets.example.com=2"), true},
		"a quota that is overrun": {plain, `{}`, quota("count/widgets.example.com=3", "count/widgets.example.com=2"), false},
		"a quota on storage":      {plain, `{}`, quota("requests.storage=1Gi", "requests.storage=1Gi"), false},
		"as many node ports":      {held, ports(`{port: 81}`), quota("services=1", "services=1"), true},
		"more node ports":         {held, ports(`{port: 80}, {port: 81}`), quota("services=1", "services=1"), false},
		"a Pod that asks less":    {running, cpu("250m"), quota("pods=1", "pods=1"), true},
		"a Pod that asks more":    {running, cpu("750m"), quota("pods=1", "pods=1"), false},
		"an invalid object":       {plain, `{a: 1, b: 1}`, notBoth(`"a"`, `"b"`, "invalid"), false},
	} {
		if err := inplace.CheckReplacement(change(c.fresh, c.live).Desired, c.live, "operator", c.create); (err == nil) != c.want {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
