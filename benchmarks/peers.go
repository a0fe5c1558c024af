package main

import (
	"context"
	"slices"
	"time"
)

// comparePeers has the contenders take turns, so that a change in the machine's
// speed falls on all alike. Each round starts with another one.
func (b *bench) comparePeers(ctx context.Context) error {
	chosen := slices.DeleteFunc(slices.Clone(contenders), func(c contender) bool { return !slices.Contains(b.contenders, c.name) })
	return b.onNewPlane(ctx, func(p *plane) error {
		if err := b.warmPlane(ctx, p); err != nil {
			return err
		}
		for round := range b.runs {
			for _, delay := range b.delays {
				for i := range chosen {
					c := chosen[(round+i)%len(chosen)]
					b.progress("peers, run %d: %s %s", round+1, c.title, linkName(delay))
					if err := b.runPeer(ctx, p, c, peerKey(c.name, "", delay, b.members), b.steps...); err != nil {
						return err
					}
				}
			}
		}
		return nil
	})
}

func peerKey(who, step string, delay time.Duration, members int) key {
	return key{part: "peers", who: who, step: step, delay: delay, size: members}
}

func (b *bench) runPeer(ctx context.Context, p *plane, c contender, id key, steps ...string) error {
	namespace, err := p.newNamespace(ctx)
	if err != nil {
		return err
	}
	t := trial{bench: b, contender: c, setting: setting{plane: p}, id: id, work: newWorkload(namespace, "set", id.size)}
	if err := t.run(ctx, steps...); err != nil {
		return err
	}
	return p.sweep(ctx)
}

// warmPlane spares the first contender the slow first requests of a new API server.
func (b *bench) warmPlane(ctx context.Context, p *plane) error {
	c := contender{title: "Warming the API server", start: startBare}
	return b.runPeer(ctx, p, c, key{part: "warm-up", who: "bare", size: min(b.members, 200)})
}
