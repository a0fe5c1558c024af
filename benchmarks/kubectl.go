package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"
)

// kubectl runs the real program, through a proxy on loopback that puts its
// requests on the link.
type kubectl struct {
	stateless
	setting
	proxy *httptest.Server
	// peak is the last run's highest resident memory in bytes, or 0 if the system does not tell.
	peak float64
}

func startKubectl(_ context.Context, s setting) (process, error) {
	server, err := url.Parse(s.link.host)
	if err != nil {
		return nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.Transport, proxy.ErrorLog = s.link, log.New(io.Discard, "", 0) // kubectl reports a 502 itself
	return &kubectl{setting: s, proxy: httptest.NewServer(proxy)}, nil
}

func (k *kubectl) stop() error {
	k.proxy.Close()
	return nil
}

func (k *kubectl) apply(w workload) (action, error) {
	// Validation would download the OpenAPI schema.
	return k.command(w, "apply", "--server-side", "--force-conflicts", "--prune", "--applyset="+w.name, "--validate=false")
}

// teardown is a plain delete, since apply refuses an empty set. It does not wait,
// as that reads each member under a rate limit that no flag lifts.
func (k *kubectl) teardown(w workload) (action, error) {
	return k.command(w, "delete", "--wait=false", "--cascade="+strings.ToLower(string(k.propagation)))
}

func (k *kubectl) command(w workload, args ...string) (action, error) {
	objs, err := w.manifests()
	if err != nil {
		return nil, err
	}
	input, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": objs})
	args = append(args, "--server="+k.proxy.URL, "--namespace="+w.namespace, "--filename=-")
	return func(ctx context.Context) error {
		var stdout, stderr bytes.Buffer
		cmd := k.plane.Kubectl(ctx, args...)
		cmd.Env = append(cmd.Env, "KUBECTL_APPLYSET=true")
		cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &stdout, &stderr
		if err := cmd.Start(); err != nil {
			return fmt.Errorf("start kubectl: %w", err)
		}
		exited := make(chan error)
		go func() { exited <- cmd.Wait() }()
		// The peak that the kernel reports on exit may be ours, from before the exec.
		for k.peak = 0; ; {
			select {
			case <-time.After(50 * time.Millisecond):
				k.peak = max(k.peak, procBytes(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid), "VmHWM"))
			case err := <-exited:
				if err != nil {
					return fmt.Errorf("kubectl %s: %w: %s", args[0], err, &stderr)
				}
				return expectCount("members that kubectl names", strings.Count(stdout.String(), "\n"), w.members)
			}
		}
	}, err
}
