package clustertest_test

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Barn is a small database. testdata/barn.yaml says what its fields mean.
type Barn struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   BarnSpec   `json:"spec"`
	Status BarnStatus `json:"status,omitzero"`
}

type BarnSpec struct {
	Image         string            `json:"image"`
	Replicas      int32             `json:"replicas"`
	Config        string            `json:"config"`
	Storage       string            `json:"storage"`
	Domain        string            `json:"domain,omitempty"`
	ServiceLabels map[string]string `json:"serviceLabels,omitempty"`
	Budget        bool              `json:"budget,omitempty"`
	Backup        *BarnBackup       `json:"backup,omitempty"`
	Edition       int32             `json:"edition,omitempty"`
}

type BarnBackup struct {
	Schedule string `json:"schedule"`
}

type BarnStatus struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

type BarnList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Barn `json:"items"`
}

func (b *Barn) DeepCopyObject() runtime.Object {
	out := *b
	b.DeepCopyInto(&out.ObjectMeta)
	out.Spec.ServiceLabels, out.Status.Conditions = maps.Clone(b.Spec.ServiceLabels), slices.Clone(b.Status.Conditions)
	if b.Spec.Backup != nil {
		out.Spec.Backup = ptr.To(*b.Spec.Backup)
	}
	return &out
}

func (l *BarnList) DeepCopyObject() runtime.Object {
	out := *l
	out.Items = nil
	for i := range l.Items {
		out.Items = append(out.Items, *l.Items[i].DeepCopyObject().(*Barn))
	}
	return &out
}

// Each follows the description of a bug that was reported for a public operator.
const (
	setsDomainOnce    bug = "sets an annotation only at creation"    // pravega/zookeeper-operator, found by Acto
	keepsBackupJob    bug = "keeps a child that was turned off"      // as keepsBudget, with the feature on from the start
	keepsServiceLabel bug = "adds labels and never removes one"      // minio/operator, found by Acto
	keepsBudget       bug = "cannot turn a feature off again"        // 3scale/3scale-operator
	needsBackup       bug = "reads an optional field that is unset"  // reactive-tech/kubegres
	updatesTemplate   bug = "retries a change to an immutable field" // mongodb/mongodb-kubernetes-operator

	restartsOnWrite  bug = "restarts Pods only when it writes their config" // Orange-OpenSource/nifikop, found by Sieve
	growsClaimsLast  bug = "grows claims after it deletes their set"        // rabbitmq/cluster-operator, found by Sieve
	cascadesToClaims bug = "replaces a StatefulSet with its dependents"     // open-telemetry/opentelemetry-operator, here with claims that follow

	scalesFromCache  bug = "deletes claims for a cached replica count" // pravega/zookeeper-operator, found by Sieve
	resizesFromCache bug = "replaces a StatefulSet for a cached size"  // rabbitmq/cluster-operator, found by Sieve, here with claims that follow
)

const barnLabel = "zoo.reconcilekit.io/barn"

// farmer runs a Barn as a StatefulSet. It reads from the server, except where that is its bug.
type farmer struct {
	client.Client
	cache client.Reader
	bug   bug
	// byHand restarts the Pods itself, keeps all claims, and refuses another size with a terminal error.
	byHand bool
	// only, if set, names a change. The children that it does not concern are left out, which saves time.
	only  string
	steps []func(context.Context, *Barn) error
}

// setup works on a copy, as each process has a farmer of its own.
func (template farmer) setup(mgr manager.Manager) (err error) {
	f := &template
	f.cache = mgr.GetClient()
	if f.Client, err = client.New(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()}); err != nil {
		return err
	}
	controller := builder.ControllerManagedBy(mgr).For(&Barn{})
	if f.only == "" {
		controller.Owns(&corev1.Secret{})
		f.steps = append(f.steps, f.password)
	}
	if f.only == "" || f.only == "configure" {
		controller.Owns(&corev1.ConfigMap{})
		f.steps = append(f.steps, f.config)
	}
	if f.only == "" || f.only == "options" {
		controller.Owns(&corev1.Service{}).Owns(&policyv1.PodDisruptionBudget{}).Owns(&batchv1.CronJob{})
		f.steps = append(f.steps, f.service, f.budget, f.backup)
	}
	if f.only != "options" {
		controller.Owns(&appsv1.StatefulSet{})
		f.steps = append(f.steps, f.resize, f.replicas, f.tidy)
	}
	return controller.Complete(f)
}

var errShrinks = errors.New("volumes cannot shrink")

func (f *farmer) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	barn, barns := &Barn{}, client.Reader(f)
	if f.bug == scalesFromCache || f.bug == resizesFromCache {
		barns = f.cache
	}
	if err := barns.Get(ctx, req.NamespacedName, barn); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Reconciled", ObservedGeneration: barn.Generation}
	for _, step := range f.steps {
		if err := step(ctx, barn); errors.Is(err, errShrinks) {
			ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, "SmallerStorage", err.Error()
			break
		} else if err != nil {
			return reconcile.Result{}, err
		}
	}
	if !meta.SetStatusCondition(&barn.Status.Conditions, ready) {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{}, f.Status().Update(ctx, barn)
}

func (b *Barn) child() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: b.Namespace, Name: b.Name}
}

func (b *Barn) labels() map[string]string { return map[string]string{barnLabel: b.Name} }

func (f *farmer) ensure(ctx context.Context, barn *Barn, child client.Object, mutate func()) (controllerutil.OperationResult, error) {
	return controllerutil.CreateOrUpdate(ctx, f, child, func() error {
		mutate()
		return controllerutil.SetControllerReference(barn, child, f.Scheme())
	})
}

func (f *farmer) remove(ctx context.Context, child client.Object) error {
	err := f.Get(ctx, client.ObjectKeyFromObject(child), child)
	if err == nil {
		err = f.Delete(ctx, child)
	}
	return client.IgnoreNotFound(err)
}

func (f *farmer) password(ctx context.Context, barn *Barn) error {
	secret := &corev1.Secret{ObjectMeta: barn.child()}
	_, err := f.ensure(ctx, barn, secret, func() {
		if len(secret.Data) == 0 {
			secret.Data = map[string][]byte{"password": []byte(rand.Text())}
		}
	})
	return err
}

func (f *farmer) config(ctx context.Context, barn *Barn) error {
	config := &corev1.ConfigMap{ObjectMeta: barn.child()}
	done, err := f.ensure(ctx, barn, config, func() { config.Data = map[string]string{"config": barn.Spec.Config} })
	if f.bug == restartsOnWrite && done == controllerutil.OperationResultUpdated {
		return f.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(barn.Namespace), client.MatchingLabels(barn.labels()))
	}
	return err
}

func (f *farmer) service(ctx context.Context, barn *Barn) error {
	service := &corev1.Service{ObjectMeta: barn.child()}
	_, err := f.ensure(ctx, barn, service, func() {
		if f.bug != setsDomainOnce || service.UID == "" {
			service.Annotations = map[string]string{"domain": barn.Spec.Domain}
		}
		if f.bug != keepsServiceLabel || service.UID == "" {
			service.Labels = barn.labels()
		}
		maps.Copy(service.Labels, barn.Spec.ServiceLabels)
		service.Spec.ClusterIP, service.Spec.Selector = corev1.ClusterIPNone, barn.labels()
	})
	return err
}

func (f *farmer) budget(ctx context.Context, barn *Barn) error {
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: barn.child()}
	if !barn.Spec.Budget {
		if f.bug == keepsBudget {
			return nil
		}
		return f.remove(ctx, budget)
	}
	_, err := f.ensure(ctx, barn, budget, func() {
		budget.Spec.MaxUnavailable, budget.Spec.Selector = ptr.To(intstr.FromInt32(1)), &metav1.LabelSelector{MatchLabels: barn.labels()}
	})
	return err
}

func (f *farmer) backup(ctx context.Context, barn *Barn) error {
	job := &batchv1.CronJob{ObjectMeta: barn.child()}
	if barn.Spec.Backup == nil && f.bug != needsBackup {
		if f.bug == keepsBackupJob {
			return nil
		}
		return f.remove(ctx, job)
	}
	_, err := f.ensure(ctx, barn, job, func() {
		job.Spec.Schedule = barn.Spec.Backup.Schedule
		job.Spec.JobTemplate.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
		runs(&job.Spec.JobTemplate.Spec.Template.Spec, barn.Spec.Image)
	})
	return err
}

// runs sets the one container, and leaves the server's defaults.
func runs(pod *corev1.PodSpec, image string) *corev1.Container {
	if len(pod.Containers) == 0 {
		pod.Containers = make([]corev1.Container, 1)
	}
	pod.Containers[0].Name, pod.Containers[0].Image = "main", image
	return &pod.Containers[0]
}

func storage(barn *Barn) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(barn.Spec.Storage)}
}

// resize grows the claims, and deletes the StatefulSet from around its Pods.
func (f *farmer) resize(ctx context.Context, barn *Barn) error {
	set := &appsv1.StatefulSet{}
	if err := f.Get(ctx, client.ObjectKeyFromObject(barn), set); err != nil || f.bug == updatesTemplate {
		return client.IgnoreNotFound(err)
	}
	change := ptr.To(resource.MustParse(barn.Spec.Storage)).Cmp(*set.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage())
	orphan := client.PropagationPolicy(metav1.DeletePropagationOrphan)
	switch {
	case change == 0 || set.DeletionTimestamp != nil:
		return nil
	case f.byHand:
		return reconcile.TerminalError(errors.New("spec.storage is fixed"))
	case change < 0 && f.bug == resizesFromCache, change > 0 && f.bug == cascadesToClaims:
		return f.Delete(ctx, set)
	case change < 0:
		return errShrinks
	case f.bug == growsClaimsLast:
		return errors.Join(f.Delete(ctx, set, orphan), f.grow(ctx, barn))
	}
	if err := f.grow(ctx, barn); err != nil {
		return err
	}
	return f.Delete(ctx, set, orphan)
}

func (f *farmer) grow(ctx context.Context, barn *Barn) error {
	var claims corev1.PersistentVolumeClaimList
	err := f.List(ctx, &claims, client.InNamespace(barn.Namespace), client.MatchingLabels(barn.labels()))
	for _, claim := range claims.Items {
		read := client.MergeFrom(claim.DeepCopy())
		claim.Spec.Resources.Requests = storage(barn)
		err = errors.Join(err, f.Patch(ctx, &claim, read))
	}
	return err
}

func (f *farmer) replicas(ctx context.Context, barn *Barn) error {
	set := &appsv1.StatefulSet{ObjectMeta: barn.child()}
	_, err := f.ensure(ctx, barn, set, func() {
		if set.DeletionTimestamp != nil {
			return
		}
		if set.UID == "" || f.bug == updatesTemplate {
			set.Spec.ServiceName, set.Spec.Selector = barn.Name, &metav1.LabelSelector{MatchLabels: barn.labels()}
			set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, Resources: corev1.VolumeResourceRequirements{Requests: storage(barn)},
			}}}
		}
		if f.byHand {
			set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
		} else {
			set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: "Delete", WhenScaled: "Retain"}
		}
		set.Spec.Replicas, set.Spec.Template.Labels = &barn.Spec.Replicas, barn.labels()
		if f.bug != restartsOnWrite {
			set.Spec.Template.Annotations = map[string]string{"config": fmt.Sprintf("%.4x", sha256.Sum256([]byte(barn.Spec.Config)))}
		}
		runs(&set.Spec.Template.Spec, barn.Spec.Image).EnvFrom = []corev1.EnvFromSource{
			{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: barn.Name}}},
		}
	})
	if err != nil || !f.byHand || set.Status.ObservedGeneration != set.Generation {
		return err
	}
	var pods corev1.PodList
	err = f.List(ctx, &pods, client.InNamespace(barn.Namespace), client.MatchingLabels(barn.labels()))
	for _, pod := range pods.Items {
		if pod.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision {
			err = errors.Join(err, client.IgnoreNotFound(f.Delete(ctx, &pod, client.Preconditions{UID: &pod.UID})))
		}
	}
	return err
}

// tidy deletes the claims of the replicas that a scale-down has removed.
func (f *farmer) tidy(ctx context.Context, barn *Barn) error {
	if f.byHand || f.bug == resizesFromCache {
		return nil
	}
	var claims corev1.PersistentVolumeClaimList
	err := f.List(ctx, &claims, client.InNamespace(barn.Namespace), client.MatchingLabels(barn.labels()))
	for _, claim := range claims.Items {
		ordinal, _ := strconv.Atoi(claim.Name[strings.LastIndex(claim.Name, "-")+1:])
		if ordinal >= int(barn.Spec.Replicas) && claim.DeletionTimestamp == nil {
			err = errors.Join(err, client.IgnoreNotFound(f.Delete(ctx, &claim)))
		}
	}
	return err
}
