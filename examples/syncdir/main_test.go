package main

import (
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// asProgram makes the test binary run as syncdir, which saves a build and keeps the race detector.
const asProgram = "SYNCDIR_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	rig.Main(m)
}

var parent = rig.ConfigMap("app")

// shell runs syncdir in a folder and a namespace of its own, through a proxy that records its requests.
type shell struct {
	*rig.Hands
	clustertest.Recorder
	dir, kubeconfig, stdin string
}

func newShell(t *testing.T) *shell {
	t.Parallel()
	s := &shell{Hands: rig.NewHands(t), dir: t.TempDir(), kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	s.connect(rig.Cluster().Config())
	return s
}

// connect sends the requests of later runs through cfg.
func (s *shell) connect(cfg *rest.Config) {
	target, err := url.Parse(cfg.Host)
	rig.Must(s.T, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(s.Wrap(cfg))
	rig.Must(s.T, err)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(proxy)
	s.T.Cleanup(server.Close)
	rig.Must(s.T, clientcmd.WriteToFile(api.Config{
		Clusters:       map[string]*api.Cluster{"test": {Server: server.URL}},
		Contexts:       map[string]*api.Context{"test": {Cluster: "test"}},
		CurrentContext: "test",
	}, s.kubeconfig))
}

func (s *shell) text(objs ...*rig.Object) (text string) {
	for _, obj := range objs {
		doc, err := yaml.Marshal(obj.Object)
		rig.Must(s.T, err)
		text += "---\n" + string(doc)
	}
	return text
}

func (s *shell) writeText(name, text string) string {
	path := filepath.Join(s.dir, name)
	rig.Must(s.T, os.MkdirAll(filepath.Dir(path), 0o700))
	rig.Must(s.T, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// write replaces app.yaml.
func (s *shell) write(objs ...*rig.Object) { s.writeText("app.yaml", s.text(objs...)) }

func (s *shell) kubectl(args ...string) {
	s.T.Helper()
	cmd := rig.Cluster().Kubectl(s.T.Context(), append([]string{"-n", s.NS}, args...)...)
	cmd.Dir, cmd.Env = s.dir, append(cmd.Env, "KUBECTL_APPLYSET=true")
	if out, err := cmd.CombinedOutput(); err != nil {
		s.T.Fatalf("kubectl %v: %v\n%s", args, err, out)
	}
}

// process is a syncdir that may still be running. It collects both of its outputs.
type process struct {
	t   testing.TB
	cmd *exec.Cmd
	mu  sync.Mutex
	out bytes.Buffer
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.Write(data)
}

func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.String()
}

func (s *shell) startBare(args ...string) *process {
	self, err := os.Executable()
	rig.Must(s.T, err)
	p := &process{t: s.T, cmd: exec.CommandContext(s.T.Context(), self, args...)}
	p.cmd.Dir, p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = s.dir, strings.NewReader(s.stdin), p, p
	p.cmd.Env = []string{asProgram + "=1", "KUBECONFIG=" + s.kubeconfig, "PWD=" + s.dir, "GORACE=atexit_sleep_ms=0 halt_on_error=1"}
	s.Reset()
	rig.Must(s.T, p.cmd.Start())
	s.T.Cleanup(func() { _ = p.cmd.Wait() }) // the test's context has killed it by then
	return p
}

func (s *shell) start(args ...string) *process {
	return s.startBare(append([]string{"-n", s.NS, "-set", "app", "-timeout", "90s"}, args...)...)
}

// run wants the exit code, and returns the output with the namespace written as NS.
func (s *shell) run(code int, args ...string) string {
	s.T.Helper()
	return strings.ReplaceAll(s.start(args...).exits(code), s.NS, "NS")
}

func (p *process) exits(code int) string {
	p.t.Helper()
	_ = p.cmd.Wait() // the exit code tells
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("syncdir %v: exit %d, want %d\n%s", p.cmd.Args[1:], got, code, p.output())
	}
	return p.output()
}

func (p *process) says(text string) {
	p.t.Helper()
	rig.Eventually(p.t, func() error {
		if out := p.output(); !strings.Contains(out, text) {
			return errors.New("no " + text + " in:\n" + out)
		}
		return nil
	})
}

func (s *shell) wantNoWrites() {
	s.T.Helper()
	if writes := s.Writes(); len(writes) > 0 {
		s.T.Fatalf("want no writes, got %v", writes)
	}
}

// count returns how many requests of the last run had the verb and name.
func (s *shell) count(verb, name string) (n int) {
	for _, req := range s.Requests() {
		if req.Verb == verb && req.Name == name && !req.DryRun {
			n++
		}
	}
	return n
}

// wantLines wants out to have just these lines, each compared as far as it is given.
func wantLines(t *testing.T, out string, want ...string) {
	t.Helper()
	got := strings.Split(strings.TrimSuffix(out, "\n"), "\n")
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || !strings.HasPrefix(got[i], want[i]) {
			t.Fatalf("line %d differs; got:\n%s\nwant:\n%s", i+1, out, strings.Join(want, "\n"))
		}
	}
}
