package search

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

// operator is one process of the operator under test. It ends with the context that it was started with.
type operator interface {
	reconcile(ctx context.Context, c call) outcome
}

// starter starts an operator for the parents in a namespace.
type starter func(ctx context.Context, cfg *rest.Config, namespace string) (operator, error)

// call and outcome are plain data, as the operator may be another program.
type call struct {
	Parent *object
	// Closed has BeforeChange and BeforeDelete say wait.
	Closed bool
	// Preview asks only what would be done.
	Preview bool
}

type outcome struct {
	// Done is Ready, or the end of a teardown.
	Done bool
	// Message is what the parent's condition says.
	Message string
	// Allowed and Drained name the objects for which BeforeChange and BeforeDelete said go.
	Allowed, Drained []string
	// Reported is all that the operator said about what it changed.
	Reported string
	// Partial means that only the first stage was rendered.
	Partial bool
}

// ignored has the paths that the spec's key "ignore" leaves to others.
var ignored = map[schema.GroupKind][]string{
	{Group: "apps", Kind: "Deployment"}: {"spec.replicas"},
	{Kind: "ConfigMap"}:                 {"metadata.labels.tier"},
}

func newCluster(cfg *rest.Config, namespace string) (cluster.Cluster, error) {
	return cluster.New(cfg, func(o *cluster.Options) { o.Cache.DefaultNamespaces = map[string]cache.Config{namespace: {}} })
}

func startCache(ctx context.Context, c cluster.Cluster) error {
	go func() { _ = c.Start(ctx) }() // a failure shows in the wait below
	if !c.GetCache().WaitForCacheSync(ctx) {
		return errors.New("the cache did not start")
	}
	return nil
}

// namedPrefix begins the namespace of a history whose Kit has a named set.
const namedPrefix = "named-"

type kitOperator struct {
	kit     *reconcilekit.Kit
	options func(spec) reconcilekit.Options
}

// startKit is compiled with the earlier release too, so options that came later are the caller's to add.
func startKit(watched bool, options func(spec) reconcilekit.Options) starter {
	return func(ctx context.Context, cfg *rest.Config, namespace string) (operator, error) {
		home, err := newCluster(cfg, namespace)
		if err != nil {
			return nil, err
		}
		config := reconcilekit.Config{Namespaces: []string{namespace}}
		if strings.HasPrefix(namespace, namedPrefix) {
			config.Set = "named"
		}
		kit, err := reconcilekit.New(home, namespace, config)
		if err != nil || !watched {
			return kitOperator{kit, options}, err
		}
		if err := startCache(ctx, home); err != nil {
			return nil, err
		}
		queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
		context.AfterFunc(ctx, queue.ShutDown)
		return kitOperator{kit, options}, kit.Source(rig.App("")).Start(ctx, queue)
	}
}

func (o kitOperator) reconcile(ctx context.Context, c call) (out outcome) {
	parent, s := c.Parent.DeepCopy(), specOf(c.Parent)
	opts := o.options(s)
	if s.has("ask") {
		opts.Apply.BeforeChange = beforeChange(s, c.Closed, &out)
	}
	if s.has("drain") {
		opts.Prune.BeforeDelete = beforeDelete(c.Closed, &out)
	}
	note := func(res reconcilekit.Result, err error) (reconcilekit.Result, error) {
		for _, entry := range res.Entries {
			out.Reported += fmt.Sprintln(entry, entry.Diff)
		}
		return res, err
	}
	desired := s.renderAll(parent.GetNamespace(), parent.GetLabels())
	first := slices.DeleteFunc(slices.Clone(desired), func(obj *object) bool { return s.wave(slotOf(obj.GetName())) > 0 })

	if c.Preview {
		_, errSync := o.kit.Preview(ctx, parent, asClientObjects(desired), opts)
		_, errTeardown := o.kit.PreviewTeardown(ctx, parent, opts)
		return outcome{Message: fmt.Sprint(errors.Join(errSync, errTeardown))}
	}
	var res reconcilekit.Result
	var err error
	if parent.GetDeletionTimestamp() != nil {
		res, err = note(o.kit.Teardown(ctx, parent, opts))
	} else {
		if s.has("stages") && len(first) > 0 {
			incomplete := opts
			incomplete.Incomplete = true
			res, err = note(o.kit.Sync(ctx, parent, asClientObjects(first), incomplete))
			out.Partial = err != nil || !res.Entries.Done()
		}
		if !out.Partial {
			res, err = note(o.kit.Sync(ctx, parent, asClientObjects(desired), opts))
		}
	}
	out.Done, out.Message = res.Done(), res.Condition().Message
	// A permanent error ends the retries, and the search has to know.
	if _, err := o.kit.Finish(ctx, c.Parent, parent, res, err); errors.Is(err, reconcile.TerminalError(nil)) {
		out.Message = gaveUp + out.Message
	}
	return out
}

const gaveUp = "for good: "

func asClientObjects(objs []*object) (all []client.Object) {
	for _, obj := range objs {
		all = append(all, obj)
	}
	return all
}

func pruneOptions(s spec) prune.Options {
	opts := prune.Options{
		AllowEmpty: true, Keep: prune.KeepPolicy(s["keep"]), Orphan: s.has("orphan"),
		DeletePVCs: s.has("deletepvcs"), Propagation: metav1.DeletionPropagation(s["propagation"]),
	}
	if s.has("cap") {
		opts.MaxDeletes = 1
	}
	return opts
}

func kitOptions(s spec) reconcilekit.Options {
	opts := reconcilekit.Options{
		Prune: pruneOptions(s), PruneFirst: s["prune"] == "first", PruneWhenApplied: s["prune"] == "applied",
		Recreate: s.has("recreate"), RestartOnChange: s.has("restart"), GrowVolumes: s.has("grow"),
		Collect: s.has("collect"), Paused: s.has("paused"),
		Generate: func(context.Context, client.Object) (map[string][]byte, error) {
			data := map[string][]byte{"password": []byte(rand.Text())}
			if s["password"] == "2" {
				data["password2"] = []byte(rand.Text())
			}
			return data, nil
		},
	}
	opts.Apply.Adopt, opts.Apply.OwnerRefs, opts.Order.NoWait = s.has("adopt"), s.has("ownerrefs"), s.has("nowait")
	opts.Apply.NoUpdate, opts.Apply.NoForce = s.has("noupdate"), s.has("noforce")
	if s.has("stagenames") {
		opts.Order.Stages = stageNames
	}
	if s.has("ignore") {
		opts.Apply.IgnoreFields = ignored
	}
	if s.has("takeover") {
		for kind := range strings.FieldsSeq(s["takeover"]) {
			opts.Apply.Takeover.Kinds = append(opts.Apply.Takeover.Kinds, schema.ParseGroupKind(kind))
		}
	}
	return opts
}

// beforeChange allows all while the window is open. With "ask=once", it allows each workload one restart in a pass.
func beforeChange(s spec, closed bool, out *outcome) func(context.Context, report.Change) (report.Status, error) {
	return func(_ context.Context, change report.Change) (report.Status, error) {
		name := change.Live.GetName()
		if closed || s["ask"] == "once" && change.RestartReason != "" && slices.Contains(out.Allowed, name) {
			return report.Status{Message: "not now"}, nil
		}
		out.Allowed = append(out.Allowed, name)
		return report.Status{Done: true}, nil
	}
}

func beforeDelete(closed bool, out *outcome) func(context.Context, client.Object) (prune.Verdict, error) {
	return func(_ context.Context, live client.Object) (prune.Verdict, error) {
		if closed {
			return prune.VerdictWait, nil
		}
		out.Drained = append(out.Drained, live.GetName())
		return prune.VerdictDelete, nil
	}
}
