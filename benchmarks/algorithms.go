package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"

	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/waves"
)

var algorithms = []struct {
	name    string
	prepare func(objs []client.Object) action
}{
	{"waves.Sort", prepareSort},
	{"prune.Diff", prepareDiff},
}

func (b *bench) algorithmSizes() []int { return []int{b.objects, b.objects * 10, b.objects * 100} }

func algorithmKey(name string, size int) key {
	return key{part: "algorithms", who: library, step: name, size: size}
}

func (b *bench) scaleAlgorithms(ctx context.Context) error {
	sizes := b.algorithmSizes()
	for round := range b.runs {
		b.progress("algorithms, run %d", round+1)
		for _, size := range sizes {
			objs := shuffledObjects(size)
			for _, algorithm := range algorithms {
				k := algorithmKey(algorithm.name, size)
				// Every size handles as many objects in all, and pays for collecting its garbage.
				calls, call := sizes[len(sizes)-1]/size, algorithm.prepare(objs)
				s, err := b.measure(ctx, k, &link{}, 1, func(ctx context.Context) (err error) {
					for i := 0; i < calls && err == nil; i++ {
						err = call(ctx)
					}
					return err
				}, context.Context.Err)
				if err != nil {
					return fmt.Errorf("%s of %d objects: %w", algorithm.name, size, err)
				}
				b.samples[k] = append(b.samples[k], sample{seconds: s.seconds / float64(calls)})
			}
		}
	}
	return nil
}

// shuffledObjects are in ten waves, and each Deployment depends on a ConfigMap.
func shuffledObjects(count int) []client.Object {
	w := newWorkload("bench", "set", count)
	w.configBytes = 32
	objs := w.render()
	for i, obj := range objs {
		annotations := map[string]string{waves.WaveAnnotation: strconv.Itoa(i / 5 % 10)}
		if i%5 == 4 {
			annotations[waves.DependsOnAnnotation] = "/namespaces/bench/ConfigMap/" + objs[i-4].GetName()
		}
		obj.SetAnnotations(annotations)
		obj.SetUID(uuid.NewUUID())
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(count, func(i, j int) { objs[i], objs[j] = objs[j], objs[i] })
	return objs
}

func prepareSort(objs []client.Object) action {
	return func(context.Context) error {
		plan, err := waves.Sort(nil, objs, waves.Options{})
		if err != nil {
			return err
		}
		placed := 0
		for _, step := range plan.Steps() {
			placed += len(step.Objects)
		}
		return expectCount("objects in the plan", placed, len(objs))
	}
}

// prepareDiff drops half of the objects.
func prepareDiff(objs []client.Object) action {
	desired := objs[:len(objs)/2]
	return func(context.Context) error {
		dropped, err := prune.Diff(nil, desired, objs)
		if err != nil {
			return err
		}
		return expectCount("objects dropped", len(dropped), len(objs)-len(desired))
	}
}
