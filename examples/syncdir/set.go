package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/report"
)

// madeBy marks a parent that syncdir created, and so may delete.
const madeBy = "examples.reconcilekit.io/made-by"

// set is the objects of one command line, and the ConfigMap that is their parent.
type set struct {
	command
	desired []client.Object
	kit     *reconcilekit.Kit
	reader  client.Reader
	writer  client.Writer
}

// outcome is what one pass came to.
type outcome struct {
	entries report.Entries
	done    bool
	waits   string
}

func outcomeOf(res reconcilekit.Result, err error) (outcome, error) {
	return outcome{res.Entries, res.Done(), res.Condition().Message}, err
}

func connect(cmd command, desired []client.Object) (*set, error) {
	cfg, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG to a kubeconfig file")
	}
	if err != nil {
		return nil, fmt.Errorf("reading KUBECONFIG: %w", err)
	}
	cfg.QPS = -1
	cfg.Timeout = min(max(cmd.timeout, firstPass), time.Minute) // discovery takes no context

	// The cluster is never started, so its cache is empty and reads go to GetAPIReader.
	c, err := cluster.New(cfg)
	if err != nil {
		return nil, err
	}
	kit, err := reconcilekit.New(c, "syncdir", reconcilekit.Config{})
	return &set{command: cmd, desired: desired, kit: kit, reader: c.GetAPIReader(), writer: c.GetClient()}, err
}

func (s *set) ref() report.Ref {
	return report.Ref{Kind: "ConfigMap", Namespace: s.namespace, Name: s.set}
}

// parent reads the parent, or returns one that is yet to be created.
func (s *set) parent(ctx context.Context) (parent *corev1.ConfigMap, exists bool, err error) {
	parent = &corev1.ConfigMap{}
	err = s.reader.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: s.set}, parent)
	if apierrors.IsNotFound(err) {
		parent.ObjectMeta = metav1.ObjectMeta{Namespace: s.namespace, Name: s.set, Annotations: map[string]string{madeBy: "syncdir"}}
		return parent, false, nil
	}
	if err != nil {
		return nil, false, &report.Error{Ref: s.ref(), Err: err}
	}
	return parent, true, nil
}

func (s *set) sync(ctx context.Context) (outcome, error) {
	parent, exists, err := s.parent(ctx)
	if err != nil {
		return outcome{}, err
	}
	if parent.DeletionTimestamp != nil {
		err := fmt.Errorf("it was deleted, and waits for the set's teardown; "+
			"finish that with \"syncdir -n %s -set %s -delete\", then sync again", s.namespace, s.set)
		return outcome{}, &report.Error{Ref: s.ref(), Permanent: true, Err: err}
	}
	var made report.Entries
	if !exists {
		if made, err = s.create(ctx, parent); err != nil {
			return outcome{entries: made}, err
		}
	}
	call := s.kit.Sync
	if s.dryRun {
		call = s.kit.Preview
	}
	out, err := outcomeOf(call(ctx, parent, s.desired, s.options))
	out.entries = append(made, out.entries...)
	return out, err
}

// create makes the parent, and before it a missing namespace that the input defines.
func (s *set) create(ctx context.Context, parent *corev1.ConfigMap) (made report.Entries, err error) {
	home := report.Ref{Kind: "Namespace", Name: s.namespace}
	// Any other error, such as that of a namespaced Role, is left for the create to find.
	homeless := apierrors.IsNotFound(s.reader.Get(ctx, client.ObjectKey{Name: s.namespace}, &corev1.Namespace{}))
	if homeless && !slices.ContainsFunc(s.desired, func(obj client.Object) bool {
		return obj.GetObjectKind().GroupVersionKind() == corev1.SchemeGroupVersion.WithKind("Namespace") && obj.GetName() == s.namespace
	}) {
		err := fmt.Errorf("it does not exist, and %s has to be in it; create it, or add it to the input", s.ref())
		return nil, &report.Error{Ref: home, Permanent: true, Err: err}
	}
	created := report.Entry{Ref: s.ref(), Action: report.Created, Message: "it records the set"}
	if s.dryRun {
		return report.Entries{created}, nil
	}
	// Input that is refused as a whole must not leave a parent behind.
	if res, err := s.kit.Preview(ctx, parent, probe(s.desired), s.options); err != nil &&
		!slices.ContainsFunc(res.Entries, func(e report.Entry) bool { return e.Err == nil }) {
		return nil, err
	}
	if homeless {
		if err := s.writer.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}); err != nil {
			return nil, &report.Error{Ref: home, Err: err}
		}
		made = append(made, report.Entry{Ref: home, Action: report.Created, Message: "the set's ConfigMap needs it"})
	}
	if err := s.writer.Create(ctx, parent); err != nil {
		return made, &report.Error{Ref: s.ref(), Err: err}
	}
	return append(made, created), nil
}

// probe pauses all objects but the first. A preview of that still checks the list
// as a whole, without two requests for each object.
func probe(desired []client.Object) []client.Object {
	all := slices.Clone(desired)
	for i := 1; i < len(all); i++ {
		all[i] = all[i].DeepCopyObject().(client.Object)
		all[i].SetAnnotations(labels.Merge(all[i].GetAnnotations(), labels.Set{applyset.PausedAnnotation: "true"}))
	}
	return all
}

func (s *set) teardown(ctx context.Context) (outcome, error) {
	parent, exists, err := s.parent(ctx)
	if err != nil || !exists {
		return outcome{done: err == nil}, err
	}
	call := s.kit.Teardown
	if s.dryRun {
		call = s.kit.PreviewTeardown
	}
	out, err := outcomeOf(call(ctx, parent, s.options))
	if !out.done || parent.Annotations[madeBy] != "syncdir" {
		return out, err
	}
	last := report.Entry{Ref: s.ref(), Action: report.Deleted}
	switch {
	case parent.DeletionTimestamp != nil: // it goes with its finalizer
	case len(parent.Data)+len(parent.BinaryData) > 0:
		last.Action, last.Message = report.Kept, "it holds data"
	case !s.dryRun:
		// The preconditions spare data that was added a moment ago.
		err := s.writer.Delete(ctx, parent, client.Preconditions{UID: &parent.UID, ResourceVersion: &parent.ResourceVersion})
		if client.IgnoreNotFound(err) != nil {
			return outcome{entries: out.entries}, &report.Error{Ref: s.ref(), Err: err}
		}
	}
	out.entries = append(out.entries, last)
	return out, nil
}
