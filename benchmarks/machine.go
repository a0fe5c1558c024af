package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
)

var reportedModules = []string{"github.com/fluxcd/pkg/ssa", "k8s.io/client-go", "sigs.k8s.io/cli-utils", "sigs.k8s.io/controller-runtime"}

// machine describes what the figures were measured on.
func (b *bench) machine() string {
	hardware := fmt.Sprintf("%d cores, %s", runtime.NumCPU(), cmp.Or(procField("/proc/cpuinfo", "model name"), "processor unknown"))
	if total := procBytes("/proc/meminfo", "MemTotal"); total > 0 {
		hardware += ", " + bytesize(total) + " of memory"
	}
	rows := [][]string{
		{"Command, in benchmarks/", "`" + strings.Join(append([]string{"go run ."}, b.args...), " ") + "`"},
		{"Runs", strconv.Itoa(b.runs)},
		{"Hardware", hardware},
		{"Go", fmt.Sprintf("%s %s/%s", runtime.Version(), runtime.GOOS, runtime.GOARCH)},
		{"kube-apiserver", cmp.Or(b.serverVersion, missing)},
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if slices.Contains(reportedModules, dep.Path) {
				rows = append(rows, []string{dep.Path, dep.Version})
			}
		}
	}
	return markdown([]string{"Setting", "Value"}, rows)
}

// procField reads a "name: value" line. It returns "" on a system that has no such file.
func procField(path, name string) string {
	content, _ := os.ReadFile(path)
	for line := range strings.Lines(string(content)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func procBytes(path, name string) float64 {
	kibibytes, _ := strconv.ParseFloat(strings.TrimSuffix(procField(path, name), " kB"), 64)
	return kibibytes * 1024
}
