package main

import "context"

const growth = 10

// scaling is a part that runs the library on a small and a large case.
type scaling struct {
	part  string
	sizes [2]int
	// unit is what a size counts.
	unit string
}

func (b *bench) byMembers() scaling {
	return scaling{"members", [2]int{b.members, b.members * growth}, "members"}
}

func byPayload() scaling {
	return scaling{"heap", [2]int{100, 50_000}, "bytes in each ConfigMap and Secret"}
}

func (s scaling) key(step string, size int) key {
	return key{part: s.part, who: library, step: step, size: size}
}

func (b *bench) scaleMembers(ctx context.Context) error {
	return b.scale(ctx, b.byMembers(), b.runs, func(p *plane, members int) (workload, error) {
		namespace, err := p.newNamespace(ctx)
		return newWorkload(namespace, "set", members), err
	})
}

// scalePayload runs once, since the heap does not depend on the machine's speed.
func (b *bench) scalePayload(ctx context.Context) error {
	return b.scale(ctx, byPayload(), 1, func(p *plane, bytes int) (workload, error) {
		namespace, err := p.newNamespace(ctx)
		w := newWorkload(namespace, "set", b.members)
		w.configBytes, w.secretBytes = bytes, bytes
		return w, err
	})
}

// scale gives each run a new control plane, which is quicker than emptying one.
func (b *bench) scale(ctx context.Context, s scaling, runs int, plan func(p *plane, size int) (workload, error)) error {
	for round := range runs {
		err := b.onNewPlane(ctx, func(p *plane) error {
			if err := b.warmPlane(ctx, p); err != nil {
				return err
			}
			for _, size := range s.sizes {
				b.progress("%s, run %d: %d %s", s.part, round+1, size, s.unit)
				if err := p.sweep(ctx); err != nil {
					return err
				}
				work, err := plan(p, size)
				if err != nil {
					return err
				}
				t := trial{bench: b, contender: kit, setting: setting{plane: p, noWait: true}, id: s.key("", size), work: work}
				if err := t.run(ctx, idle); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
