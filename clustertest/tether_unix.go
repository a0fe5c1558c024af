//go:build unix

package clustertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// envtest starts its processes itself and lets them outlive a test binary that
// panics or is killed. So it is given this script in place of each program. A
// watcher waits for the end of a FIFO that only this process holds open for
// writing, then kills the process group that it shares with the program.
// Opening the FIFO both ways first keeps the open from blocking. The watcher
// ignores SIGTERM, which a newer envtest sends to the whole group.
const launcher = `#!/bin/sh
if [ "$1" != --help ]; then
	exec 3<>%[1]s 4<%[1]s 3>&-
	(trap '' TERM; read -r _ <&4; kill -s KILL -- -$$) >/dev/null 2>&1 &
	exec 4<&-
fi
exec %[2]s "$@"
`

// tether returns a path that runs program until cut is called or this process
// ends. It must be started as the leader of a process group.
func tether(dir, program string) (path string, cut func(), err error) {
	dir, err = os.MkdirTemp(dir, "tether-")
	if err != nil {
		return "", nil, err
	}
	fifo := filepath.Join(dir, "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		return "", nil, fmt.Errorf("make FIFO %s: %w", fifo, err)
	}

	// A fork while the script is open for writing would make it "text file busy".
	path = filepath.Join(dir, filepath.Base(program))
	syscall.ForkLock.RLock()
	err = os.WriteFile(path, fmt.Appendf(nil, launcher, shellQuote(fifo), shellQuote(program)), 0o700)
	syscall.ForkLock.RUnlock()
	if err != nil {
		return "", nil, err
	}

	held, err := os.OpenFile(fifo, os.O_RDWR, 0)
	if err != nil {
		return "", nil, err
	}
	return path, func() { _ = held.Close() }, nil
}

// tetherDir removes dir when remove is called or this process ends.
func tetherDir(dir string) (remove func() error, err error) {
	// The second try is for a file that a dying etcd made during the first.
	cmd := exec.Command("/bin/sh", "-c", `read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }`, dir)
	cmd.SysProcAttr = ownProcessGroup()
	held, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return func() error {
		_ = held.Close()
		if err := cmd.Wait(); err != nil {
			return fmt.Errorf("remove %s: %w", dir, err)
		}
		return nil
	}, nil
}

func ownProcessGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}

func shellQuote(s string) string {
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
