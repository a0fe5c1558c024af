package body_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// custom has an empty struct that its schema could require.
type custom struct {
	metav1.PartialObjectMetadata `json:",inline"`
	Spec                         struct {
		Required struct{}                    `json:"required"`
		Unset    *string                     `json:"unset"`
		Pods     map[string]corev1.Container `json:"pods"`
	} `json:"spec"`
}

func TestOf(t *testing.T) {
	named := metav1.ObjectMeta{Name: "a"}
	typed := &custom{PartialObjectMetadata: metav1.PartialObjectMetadata{ObjectMeta: named}}
	typed.Spec.Pods = map[string]corev1.Container{"p": {Name: "c"}}
	for _, c := range []struct {
		kind string
		obj  client.Object
		want string
	}{
		{"ConfigMap", rig.YAML(`{metadata: {name: a, uid: u, resourceVersion: "2", generation: 1, creationTimestamp: t, managedFields: [], finalizers: [f],
			annotations: {k: v, %s: x}}, data: null, status: {}}`, body.LastApplied), `{metadata: {name: a, finalizers: [f], annotations: {k: v}}}`},
		{"Widget.x.io", rig.YAML(`spec: {a: null, template: {creationTimestamp: null}}`), `spec: {a: null, template: {}}`},
		{"Widget.x.io", typed, `{metadata: {name: a}, spec: {required: {}, pods: {p: {name: c}}}}`},
		{"Service", &corev1.Service{ObjectMeta: named, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}, `{metadata: {name: a}, spec: {ports: [{port: 80}]}}`},
		{"Service", rig.YAML(`spec: {clusterIP: "", clusterIPs: [], ports: [{nodePort: 0}, {nodePort: 30000}]}`), `spec: {ports: [{}, {nodePort: 30000}]}`},
		{"StatefulSet.apps", &appsv1.StatefulSet{ObjectMeta: named, Spec: appsv1.StatefulSetSpec{ServiceName: "s", Replicas: ptr.To[int32](0),
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: named}}}},
			`{metadata: {name: a}, spec: {serviceName: s, replicas: 0, template: {}, volumeClaimTemplates: [{metadata: {name: a}}]}}`},
		{"Pod", &corev1.Pod{ObjectMeta: named, Spec: corev1.PodSpec{Volumes: []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}}},
			`{metadata: {name: a}, spec: {volumes: [{name: v, emptyDir: {}}]}}`},
		{"ClusterRole.rbac.authorization.k8s.io", rig.YAML(`{rules: []}`), `{rules: []}`},
		{"ClusterRole.rbac.authorization.k8s.io", rig.YAML(`{rules: [], aggregationRule: {}}`), `{aggregationRule: {}}`},
		{"MutatingWebhookConfiguration.admissionregistration.k8s.io", rig.YAML(`webhooks: [{clientConfig: {caBundle: ""}}]`), `webhooks: [{clientConfig: {}}]`},
		{"Secret", rig.YAML(`{data: {a: "eA\n==", b: eA==}, stringData: {b: "y"}}`), `data: {a: eA==, b: eQ==}`},
		{"Secret.x.io", rig.YAML(`stringData: {b: "y"}`), `stringData: {b: "y"}`},
	} {
		before := fmt.Sprint(c.obj)
		got, err := body.Of(c.obj, schema.ParseGroupKind(c.kind))
		if err != nil || !reflect.DeepEqual(got, rig.YAML("%s", c.want).Object) {
			t.Errorf("%s: got %v, %v; want %s", c.kind, got, err, c.want)
		}
		if fmt.Sprint(c.obj) != before {
			t.Errorf("%s: the input became %v", c.kind, c.obj)
		}
	}
}

func TestOfNamesTheKeyAndNotTheValue(t *testing.T) {
	for text, want := range map[string]string{
		`metadata: {labels: {k: 4711}}`: `metadata.labels["k"]`, `metadata: {annotations: [4711]}`: "metadata.annotations must be a map",
		`stringData: {k: 4711}`: `stringData["k"]`, `data: {k: "4711!"}`: `data["k"] is not base64`,
	} {
		_, err := body.Of(rig.YAML("%s", text), schema.GroupKind{Kind: "Secret"})
		rig.WantError(t, err, want)
		if strings.Contains(err.Error(), "4711") {
			t.Errorf("%q quotes the value", err)
		}
	}
}

func TestDigest(t *testing.T) {
	digest := func(kind, text string) string {
		content := rig.YAML("%s", text).Object
		sum, err := body.Digest(content, schema.GroupKind{Kind: kind})
		rig.Must(t, err)
		if !reflect.DeepEqual(content, rig.YAML("%s", text).Object) {
			t.Errorf("the input became %v", content)
		}
		return sum
	}
	// Members store it, so a change would apply them all again.
	if got, want := digest("ConfigMap", `data: {b: "2", a: "1"}`), "md02EaTYwran5hau0YDqsQ"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if digest("Secret", `data: {a: x}`) != digest("Secret", `data: {a: z}`) || digest("Secret", `data: {a: x}`) == digest("Secret", `data: {b: x}`) {
		t.Error("a Secret's digest must depend on its keys and not on its values")
	}
}

func TestHasherTellsObjectsApart(t *testing.T) {
	build := func() []client.Object {
		objs := []client.Object{&corev1.Secret{}, &corev1.Secret{StringData: map[string]string{"a": "1", "b": "2"}}, &custom{}, &custom{}}
		objs[3].(*custom).Spec.Unset = ptr.To("")
		for _, value := range []any{nil, true, false, "", "1", int64(1), 1.5, 2, []string{"a"}, []any{}, []any{"a", "b"}, []any{"b", "a"}, []any{[]any{}},
			map[string]any{}, map[string]any{"a": "b"}, map[string]any{"b": "a"}, map[string]any{"a": "1", "b": "2"}, map[string]any{"a": "2", "b": "1"}} {
			objs = append(objs, &rig.Object{Object: map[string]any{"v": value}})
		}
		return objs
	}
	h := body.NewHasher()
	for i, a := range build() {
		for j, b := range build() {
			if same := h.Object(a) == h.Object(b); same != (i == j) {
				t.Errorf("%v and %v hash alike: %v", a, b, same)
			}
		}
	}
}
