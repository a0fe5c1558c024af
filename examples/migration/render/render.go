// Package render builds a Database's children. All versions of the operator use
// it, so that all that differs between them is how they reconcile.
package render

import (
	"crypto/rand"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/reconcilekit/reconcilekit/examples/migration/api"
)

// ServiceMonitorKind is the Prometheus operator's, which a cluster may lack.
var ServiceMonitorKind = schema.GroupVersionKind{Group: "monitoring.coreos.com", Version: "v1", Kind: "ServiceMonitor"}

const instance = "app.kubernetes.io/instance"

func labels(db *api.Database) map[string]string { return map[string]string{instance: db.Name} }

func named(db *api.Database, suffix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: db.Namespace, Name: db.Name + suffix, Labels: labels(db)}
}

// ConfigMap holds the configuration file.
func ConfigMap(db *api.Database) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: named(db, "-config"), Data: map[string]string{"db.conf": db.Spec.Config}}
}

// Secret is yet to get its [Credentials].
func Secret(db *api.Database) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: named(db, "-credentials")}
}

// Credentials are new on each call.
func Credentials() map[string][]byte {
	return map[string][]byte{"password": []byte(rand.Text())}
}

func service(db *api.Database, suffix, port string, number int32) *corev1.Service {
	return &corev1.Service{ObjectMeta: named(db, suffix), Spec: corev1.ServiceSpec{
		Selector: labels(db),
		Ports:    []corev1.ServicePort{{Name: port, Port: number, TargetPort: intstr.FromString(port), Protocol: corev1.ProtocolTCP}},
	}}
}

// ClientService is what applications connect to.
func ClientService(db *api.Database) *corev1.Service { return service(db, "", "db", 5432) }

// PeerService gives each replica a name.
func PeerService(db *api.Database) *corev1.Service {
	peers := service(db, "-peers", "db", 5432)
	peers.Spec.ClusterIP = corev1.ClusterIPNone
	return peers
}

// MetricsService is what the [ServiceMonitor] scrapes.
func MetricsService(db *api.Database) *corev1.Service {
	return service(db, "-metrics", "metrics", 9187)
}

// ServiceMonitor is unstructured, so that the operator need not import its type.
func ServiceMonitor(db *api.Database) *unstructured.Unstructured {
	monitor := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{
		"selector":  map[string]any{"matchLabels": map[string]any{instance: db.Name}},
		"endpoints": []any{map[string]any{"port": "metrics"}},
	}}}
	monitor.SetGroupVersionKind(ServiceMonitorKind)
	monitor.SetNamespace(db.Namespace)
	monitor.SetName(db.Name)
	monitor.SetLabels(labels(db))
	return monitor
}

// StatefulSet runs the replicas.
func StatefulSet(db *api.Database) *appsv1.StatefulSet {
	pod := corev1.PodSpec{
		Containers: []corev1.Container{{
			Name:         "db",
			Image:        db.Spec.Image,
			Ports:        []corev1.ContainerPort{{Name: "db", ContainerPort: 5432}, {Name: "metrics", ContainerPort: 9187}},
			VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: "/etc/db"}, {Name: "data", MountPath: "/var/lib/db"}},
			Env: []corev1.EnvVar{{Name: "PASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
				LocalObjectReference: corev1.LocalObjectReference{Name: Secret(db).Name}, Key: "password"}}}},
		}},
		Volumes: []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
			LocalObjectReference: corev1.LocalObjectReference{Name: ConfigMap(db).Name}}}}},
	}
	return &appsv1.StatefulSet{ObjectMeta: named(db, ""), Spec: appsv1.StatefulSetSpec{
		Replicas:    ptr.To(db.Spec.Replicas),
		ServiceName: PeerService(db).Name,
		Selector:    &metav1.LabelSelector{MatchLabels: labels(db)},
		Template:    corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels(db)}, Spec: pod},
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{
			ObjectMeta: metav1.ObjectMeta{Name: "data"},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: db.Spec.Storage}},
			},
		}},
	}}
}
