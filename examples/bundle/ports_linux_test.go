package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// ports returns the TCP ports on which the process listens.
func (p *process) ports(t *testing.T) (ports []uint64) {
	dir := fmt.Sprintf("/proc/%d", p.cmd.Process.Pid)
	fds, err := filepath.Glob(dir + "/fd/*")
	rig.Must(t, err)
	open := map[string]bool{}
	for _, fd := range fds {
		target, _ := os.Readlink(fd) // it may have been closed since
		open[target] = true
	}
	for _, table := range []string{"tcp", "tcp6"} {
		text, _ := os.ReadFile(dir + "/net/" + table) // there may be no IPv6
		for line := range strings.Lines(string(text)) {
			const local, state, inode, listening = 1, 3, 9, "0A"
			if f := strings.Fields(line); f[state] == listening && open["socket:["+f[inode]+"]"] {
				port, err := strconv.ParseUint(f[local][len(f[local])-4:], 16, 16)
				rig.Must(t, err)
				ports = append(ports, port)
			}
		}
	}
	return ports
}

func TestNoPortUnlessAsked(t *testing.T) {
	u := newUser(t)
	p := launch(u.Hands, serviceAccount, "-namespace", u.NS)
	u.declare("", rig.ConfigMap("a"))
	u.await("Ready")
	if ports := p.ports(t); len(ports) > 0 {
		t.Fatalf("it listens on %v", ports)
	}
}

func TestMetrics(t *testing.T) {
	u := newUser(t)
	p := launch(u.Hands, serviceAccount, "-namespace", u.NS, "-metrics-address", "127.0.0.1:0")
	u.declare("", rig.ConfigMap("a"))
	u.await("Ready")
	var ports []uint64
	rig.Eventually(t, func() error {
		if ports = p.ports(t); len(ports) == 0 {
			return fmt.Errorf("it listens on no port")
		}
		return nil
	})
	resp, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/metrics", ports[0]))
	rig.Must(t, err)
	body, err := io.ReadAll(resp.Body)
	rig.Must(t, err)
	rig.Must(t, resp.Body.Close())
	rig.WantText(t, string(body), `reconcilekit_changes_total{action="created",name="bundle-operator",set=""} 1`)
}
