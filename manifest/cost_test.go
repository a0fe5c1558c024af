package manifest_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func numbered(count int, format string) string {
	var b strings.Builder
	for i := range count {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

// costly holds inputs of up to 10 MB that would take gigabytes or minutes.
// They are functions so that a test holds one at a time.
var costly = map[string]func() string{
	"comments at two indents": func() string { return configMap("a") + strings.Repeat("#\n #\n", 2_000_000) },
	"comments between U+2028": func() string { return configMap("a") + strings.Repeat("#\u2028 #\u2028", 550_000) },
	"comments after deep blocks": func() string {
		return strings.Repeat("- ", 9000) + "a\n" + strings.Repeat("#\n #\n", 100_000)
	},
	"bare keys":                func() string { return configMap("a") + "data: {" + strings.Repeat("a,", 2_900_000) + "}" },
	"items between U+0085":     func() string { return strings.Repeat("-\u0085", 1_300_000) },
	"documents between U+0085": func() string { return strings.Repeat("---\u0085", 1_300_000) },
	"long tag prefix": func() string {
		return "%TAG !e! " + strings.Repeat("x", 100_000) + "\u0085---\u0085[" + strings.Repeat("!e!a b,", 30_000) + "]"
	},
	"many tag directives": func() string { return numbered(100_000, "%%TAG !%d! x\u2029") + "---\u2029a: b" },
	"tiny numbers":        func() string { return configMap("a") + "a: [" + strings.Repeat("5e-324,", 100_000) + "]" },
	"aliases of a tiny number": func() string {
		return configMap("a") + "a: &a [" + strings.Repeat("5e-324,", 1000) + "]\nb: [" + strings.Repeat("*a,", 900) + "]"
	},
	"tiny numbers in JSON": func() string { return `{"a": [` + strings.Repeat("5e-324,", 50_000) + "0], " + jsonB[1:] },
	"long type of a list": func() string {
		return "apiVersion: " + strings.Repeat("x", 1<<20) + "/v1\nkind: PodList\nitems:\n" + numbered(10_000, "- metadata: {name: a%d}\n")
	},
}

func TestCostlyInputIsRefusedBeforeTheMemoryIsSpent(t *testing.T) {
	for name, input := range costly {
		t.Run(name, func(t *testing.T) {
			text := input()
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			objects, err := read(text)
			runtime.ReadMemStats(&after)
			wantRefusal(t, objects, err, "in.yaml:", "bytes of memory per byte")
			if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 300<<20 {
				t.Errorf("allocated %d MiB", allocated>>20)
			}
		})
	}
}

func TestCheapInputThatLooksCostlyIsRead(t *testing.T) {
	for name, text := range map[string]string{
		"comments at one indent": configMap("a") + strings.Repeat("#\n", 1_100_000),
		"digests":                configMap("a") + "a: |\n" + strings.Repeat("  sha256:12e345ab\n", 50_000),
		"short tag prefix":       "%TAG !k! tag:yaml.org,2002:\u0085---\u0085" + configMap("!k!str a"),
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := read(text)
			wantNames(t, objects, err, "a")
		})
	}
}

func TestDocumentsShareTheMemoryLimit(t *testing.T) {
	// The first leaves 60,000 maps in the result. The second is charged most of the limit, and is quick to read.
	nested := strings.Repeat("{a: ", 200) + strings.Repeat("}", 200)
	first := configMap("a") + "a: &a " + nested + "\nb: [" + strings.Repeat("*a,", 300) + "]\n"
	second := configMap("b") + "a: " + strings.Repeat("5e-324 ", 40_000)
	objects, err := read(second)
	wantNames(t, objects, err, "b")
	objects, err = read(first + "---\n" + second)
	wantRefusal(t, objects, err, "in.yaml:8: ", "bytes of memory per byte")
}
