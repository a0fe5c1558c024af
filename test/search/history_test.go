package search

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// history is one list of steps being played, in a namespace of its own.
type history struct {
	ctx    context.Context
	client client.Client
	ns     string
	// ways has the operators that "start" can choose from.
	ways map[string]starter

	// mu is held by whoever plays the steps, except during a pass. Then the wire takes it.
	mu sync.Mutex
	ledger
	way      string
	operator operator
	life     context.Context
	kill     context.CancelFunc
	turn     *turn

	// These disturbances last until the next "settle".
	streams   streams
	forbidden string
	closed    bool
	rules     rules
	// lagging means that the operator's watches may not have shown all that happened.
	lagging bool
	// backsOff means that one of this process's watches has failed. It may then go by live reads for up to a minute.
	backsOff bool
	// settling is set while the cluster is checked for being quiet.
	settling bool

	// recent has the features of the steps since the cluster was last quiet.
	recent sets.Set[string]
	result
}

type result struct {
	// failure is nil if all invariants held.
	failure       *failure
	steps, passes int
	met           sets.Set[pair]
	log           []string
}

type failure struct {
	invariant invariant
	detail    string
}

// unplayable stands in for an invariant after a panic, or an error of a request that is not the operator's.
const unplayable invariant = ""

func (f *failure) String() string {
	if f.invariant == unplayable {
		return "The history could not be played: " + f.detail
	}
	return fmt.Sprintf("It is not so that %s: %s", f.invariant, f.detail)
}

// turn is one pass of the operator.
type turn struct {
	party *party
	// parent and spec are as the operator was given them.
	parent *object
	spec   spec
	stale  bool
	// fault strikes at the request or write on which countdown runs out.
	fault     string
	countdown int
	struck    bool

	requests       []request
	writes, pruned int
	// changed and deleted name the members whose change or delete needed consent, and removed the fields of others that went.
	changed, deleted, removed []string
	outcome
}

func (u *turn) strikes(fault string) bool {
	if u.fault != fault {
		return false
	}
	u.countdown--
	u.struck = u.struck || u.countdown == 0
	return u.countdown == 0
}

func (u *turn) teardown() bool { return terminating(u.parent) }

// play runs the steps, lets the cluster settle, deletes the parents, and lets it settle again.
func play(ctx context.Context, ways map[string]starter, steps []string) result {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	h := &history{ctx: ctx, ways: ways, ns: "search-" + rand.String(8), ledger: newLedger(), recent: sets.New[string](), kill: func() {}}
	if slices.Contains(steps, "named") {
		h.ns = namedPrefix + h.ns
	}
	h.client, h.met, h.way = client.WithFieldOwner(rig.Cluster().Client(), hands), sets.New[pair](), "kit"
	h.mu.Lock()
	defer h.mu.Unlock()
	func() {
		defer h.catch()
		reviewed := slices.ContainsFunc(steps, func(step string) bool { return step == "rewrite" || strings.HasPrefix(step, "deny") })
		must(h.client.Create(ctx, rig.Set(rig.Namespace(h.ns), "metadata.labels."+reviewedLabel, fmt.Sprint(reviewed))))
		for _, step := range append(slices.Clone(steps), "end") {
			h.steps++
			h.logf("%s", step)
			h.do(step)
		}
	}()
	h.kill()
	rulesByNamespace.Delete(h.ns)
	return h.result
}

func (h *history) logf(format string, args ...any) {
	line := strings.NewReplacer(h.ns+"/", "", h.ns, "NS").Replace(fmt.Sprintf(format, args...))
	// Passes repeat themselves while they wait.
	for _, earlier := range slices.Backward(h.log) {
		if !strings.Contains(earlier, ": done ") {
			break
		}
		if earlier == line {
			return
		}
	}
	h.log = append(h.log, line)
}

// fail and must end a history by a panic, which catch turns into its result.
func (h *history) fail(broken invariant, format string, args ...any) {
	panic(&failure{broken, fmt.Sprintf(format, args...)})
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func (h *history) catch() {
	cause := recover()
	if cause == nil || h.failure != nil {
		return
	}
	var known bool
	if h.failure, known = cause.(*failure); !known {
		h.failure = &failure{unplayable, fmt.Sprintf("%v\n%s", cause, debug.Stack())}
	}
	h.kill()
}

// unlocked runs code of the operator, whose requests need the lock.
func (h *history) unlocked(run func()) {
	func() {
		h.mu.Unlock()
		defer h.mu.Lock()
		run()
	}()
	if h.failure != nil {
		panic(h.failure)
	}
}

// stop ends the operator's process. The next pass starts another.
func (h *history) stop() {
	h.kill()
	h.operator = nil
}

func (h *history) start() {
	life, kill := context.WithCancel(h.ctx)
	h.life, h.kill, h.lagging, h.backsOff = life, kill, false, false
	cfg := rig.Cluster().Config()
	cfg.ContentType, cfg.WarningHandlerWithContext = runtime.ContentTypeJSON, rest.NoWarnings{}
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return wire{h, next, life} })
	h.unlocked(func() {
		var err error
		h.operator, err = h.ways[h.way](life, cfg, h.ns)
		must(err)
	})
}

// pass gives the operator one copy of a parent, and checks what it then says.
func (h *history) pass(p *party, parent *object, fault string, countdown int) *turn {
	if h.way == "release" && specOf(parent).has("copy") {
		h.switchTo("kit") // the changelog says that such a render must change before a rollback
	}
	if h.way == "release" && specOf(parent)["recreate"] == "orphan" {
		h.switchTo("kit") // it strands Pods, which no later release can tell from a stranger's
	}
	if h.operator == nil || h.life.Err() != nil {
		h.start()
	}
	u := &turn{party: p, parent: parent, spec: specOf(parent), fault: fault, countdown: countdown}
	u.stale = p.live == nil || p.live.GetUID() != parent.GetUID() || p.live.GetGeneration() != parent.GetGeneration()
	c := call{Parent: parent, Closed: h.closed, Preview: fault == "preview"}
	if !c.Preview {
		h.notePass(u)
	}
	h.passes++
	h.turn = u
	op, life := h.operator, h.life
	h.unlocked(func() { u.outcome = op.reconcile(life, c) })
	h.turn = nil
	h.logf("    %s, %s: done %v: %s", p.name, h.way, u.Done, u.Message)
	if u.struck {
		h.lagging = true
		h.recent.Insert(fault)
	}
	features := h.recent.Union(u.spec.features()).Insert("start " + h.way)
	if strings.HasPrefix(h.ns, namedPrefix) {
		features.Insert("named")
	}
	meet(h.met, features)
	h.look()
	if c.Preview {
		h.never(allowed, u.writes > 0, "a preview has written")
		return u
	}
	h.checkPass(u)
	h.noteOutcome(u)
	return u
}

// round gives each parent a pass, and then the nodes their turn. It reports whether anything was written.
func (h *history) round() (turns []*turn, busy bool) {
	for _, p := range h.parties {
		if p.live != nil {
			u := h.pass(p, p.live, "", 0)
			turns, busy = append(turns, u), busy || u.writes > 0
		}
	}
	if len(turns) == 0 {
		h.look()
	}
	return turns, h.tend() || busy
}

// settle ends the disturbances, and runs the operator until the cluster is quiet. The controllers take their time, so
// what does not hold yet is a failure only once nothing has changed for long, or the operator has written too often.
func (h *history) settle() {
	h.heal()
	writes, state, since := 0, "", time.Now()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		turns, busy := h.round()
		unmet := h.checkQuiet(turns)
		if unmet == nil && !busy {
			h.noteQuiet(turns)
			h.recent.Clear()
			return
		}
		for _, u := range turns {
			writes += u.writes
		}
		if now := h.versions(); now != state {
			state, since, pause = now, time.Now(), 10*time.Millisecond
		}
		if writes > maxWritesToSettle {
			h.fail(quiet, "it has written %d times, and goes on", writes)
		}
		if unmet != nil && time.Since(since) > patience() {
			panic(unmet)
		}
		select {
		case <-time.After(pause):
		case <-h.ctx.Done():
			must(errors.New("the search is over"))
		}
	}
}

const maxWritesToSettle = 150

func patience() time.Duration {
	if limit, err := time.ParseDuration(os.Getenv("RECONCILEKIT_PATIENCE")); err == nil {
		return limit
	}
	return 90 * time.Second
}

func (h *history) versions() (all string) {
	for _, name := range slices.Sorted(maps.Keys(h.things)) {
		all += h.things[name].live.GetResourceVersion() + " "
	}
	for _, pod := range h.pods {
		all += pod.GetResourceVersion() + " "
	}
	return all
}

// await waits for one of Kubernetes' own controllers.
func (h *history) await(what string, done func() bool) {
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			must(errors.New("waited in vain for " + what))
		}
	}
}
