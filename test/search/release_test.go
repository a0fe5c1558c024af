package search

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

const lastRelease = "bbc5d3b42d5c0bac20b9c1c657a8bd4260216963"

// buildRelease builds this package's operator with that release's library. It returns nil if git does not have it.
func buildRelease(t *testing.T) starter {
	dir := t.TempDir()
	run := func(in string, args ...string) error {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		// The release keeps its own go.mod. With -trimpath off, the dependencies are compiled already.
		cmd.Dir, cmd.Env = in, append(os.Environ(), "GOFLAGS=-buildvcs=false", "GOWORK=off")
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, out)
		}
		return nil
	}
	if err := run("../..", "git", "archive", "-o", filepath.Join(dir, "source.tar"), lastRelease); err != nil {
		t.Logf("no history switches to the earlier release: %v", err)
		return nil
	}
	here := filepath.Join(dir, "test", "search")
	rig.Must(t, errors.Join(run(dir, "tar", "-xf", "source.tar"), os.RemoveAll(here), os.MkdirAll(here, 0o700)))
	rig.Must(t, run(".", "cp", "spec_test.go", "operator_test.go", "serve_test.go", here))
	rig.Must(t, run(here, "go", "test", "-c", "-vet=off", "-ldflags=-w", "-o", "operator"))
	return func(ctx context.Context, cfg *rest.Config, namespace string) (operator, error) {
		return startProgram(ctx, cfg, namespace, filepath.Join(here, "operator"))
	}
}

// program is an operator in another process. Its requests come back through a proxy, so that they too pass the wire.
type program struct {
	calls    *json.Encoder
	outcomes *json.Decoder
}

func startProgram(ctx context.Context, cfg *rest.Config, namespace, path string) (operator, error) {
	server, errURL := url.Parse(cfg.Host)
	transport, errTransport := rest.TransportFor(cfg)
	if err := errors.Join(errURL, errTransport); err != nil {
		return nil, err
	}
	forward := httputil.NewSingleHostReverseProxy(server)
	forward.Transport, forward.ErrorLog = transport, log.New(io.Discard, "", 0)
	proxy := httptest.NewServer(forward)
	context.AfterFunc(ctx, proxy.Close)

	cmd := exec.CommandContext(ctx, path, serveFlag, proxy.URL, namespace)
	cmd.Stderr = os.Stderr
	stdin, errIn := cmd.StdinPipe()
	stdout, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut, cmd.Start()); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = cmd.Wait() }) // it was killed
	return program{json.NewEncoder(stdin), json.NewDecoder(stdout)}, nil
}

func (p program) reconcile(ctx context.Context, c call) (out outcome) {
	must(p.calls.Encode(c))
	err := p.outcomes.Decode(&out)
	if ctx.Err() != nil {
		return outcome{Message: "it was killed"}
	}
	must(err)
	return out
}
