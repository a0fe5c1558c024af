package manifest_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reconcilekit/reconcilekit/manifest"
)

// tree maps a path to its content, or to "-> target" for a symbolic link.
type tree map[string]string

func (files tree) onDisk(t *testing.T) fs.FS {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		var err error
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			err = os.Symlink(target, name)
		} else {
			err = os.WriteFile(name, []byte(content), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return os.DirFS(dir)
}

func TestFoldersGiveEachObjectOnceInOrder(t *testing.T) {
	a, b, c := configMap("a"), configMap("b"), configMap("c")
	for name, tc := range map[string]struct {
		files tree
		paths []string
		want  string
	}{
		"depth first":     {tree{"1.YAML": a, "2/x.json": jsonB, "3.yml": c}, nil, "a b c"},
		"order of paths":  {tree{"x/a.yaml": a, "z/b.yaml": b}, []string{"./z/", "x"}, "b a"},
		"overlapping":     {tree{"x/a.yaml": a, "x/b.yaml": b}, []string{"x/b.yaml", "x", ".", "x"}, "b a"},
		"named outright":  {tree{"a.txt": a, ".b": b}, []string{"a.txt", ".b"}, "a b"},
		"only empty file": {tree{"a.yaml": "# off\n"}, nil, ""},
		"other files": {tree{
			"a.yaml": a, "README.md": "# hi: [", "a.yaml~": a, "a.yaml.bak": a, "#a.yaml#": a, "._a.yaml": "\x00",
			".#a.yaml": "-> gone", ".github/ci.yml": "on: push", "NOTES.txt": "-> gone",
		}, nil, "a"},
		"ConfigMap mount": {tree{
			"..2025_01/a.yaml": a, "..2025_01/sub/b.yaml": b, "..data": "-> ..2025_01",
			"a.yaml": "-> ..data/a.yaml", "sub": "-> ..data/sub",
		}, nil, "a b"},
		"link to a file":   {tree{"a.yaml": a, "latest.yaml": "-> a.yaml"}, nil, "a"},
		"link loop":        {tree{"x/a.yaml": a, "x/z": "-> ../z", "z/b.yaml": b, "z/x": "-> ../x"}, nil, "a b"},
		"link to a parent": {tree{"x/a.yaml": a, "x/up": "-> ..", "x/self": "-> .", "b.yaml": b}, []string{"x"}, "a"},
		"plain kustomization": {tree{
			"a.yaml": a, "sub/b.yaml": b,
			"kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources: [./a.yaml, sub]\n",
		}, nil, "a b"},
		"Helm files": {tree{
			"a.yaml": a, "values.yaml": "kind: DaemonSet\nreplicas: 1\n", "values-prod.yaml": "replicas: 3\n",
			"Chart.yaml": "apiVersion: v2\nname: c\n",
		}, nil, "a"},
		"objects in files named like a tool's": {tree{
			"chart.yaml": a, "values.yaml": c,
			"kustomization.yaml": "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: b}\n",
		}, nil, "a b c"},
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := manifest.ReadFS(tc.files.onDisk(t), tc.paths...)
			wantNames(t, objects, err, tc.want)
		})
	}
}

func TestFolderThatCouldLoseAnObjectIsRefused(t *testing.T) {
	for name, tc := range map[string]struct {
		files        tree
		place, cause string
	}{
		"broken file":        {tree{"sub/b.yaml": configMap("b") + "x: y: z\n"}, "sub/b.yaml:5: ", "invalid YAML"},
		"copied file":        {tree{"copy.yaml": configMap("a")}, "copy.yaml:1: ", "first at a.yaml:1"},
		"unknown YAML":       {tree{"config.yaml": "debug: true\n"}, "config.yaml:1: ", "no kind"},
		"broken object":      {tree{"values.yaml": "kind: ConfigMap\nmetadata: {name: v}\n"}, "values.yaml:1: ", "no apiVersion"},
		"broken link":        {tree{"b.yaml": "-> gone"}, "b.yaml: ", "stat"},
		"broken folder link": {tree{"more": "-> gone"}, "more: ", "stat"},
		"link to itself":     {tree{"b.yaml": "-> b.yaml"}, "b.yaml: ", "stat"},
		"generator":          {tree{"kustomization.yaml": "resources: [a.yaml]\nconfigMapGenerator: [{name: g}]\n"}, "kustomization.yaml:2: ", "kustomize build"},
		"base elsewhere":     {tree{"z/Kustomization": "resources:\n- ../a.yaml\n"}, "z/Kustomization:2: ", "kustomize build"},
		"missing resource":   {tree{"kustomization.yml": "resources:\n- b.yaml\n"}, "kustomization.yml:2: ", "kustomize build"},
		"chart":              {tree{"Chart.yaml": "name: c\n", "templates/b.yaml": configMap("b")}, "Chart.yaml:1: ", "helm template"},
		"umbrella chart":     {tree{"Chart.yaml": "dependencies: [{name: d}]\n"}, "Chart.yaml:1: ", "helm template"},
		"half-updated mount": {tree{"m/..1/new.yaml": configMap("b"), "m/..data": "-> ..1"}, "m: ", "changed while"},
		"deep folders":       {tree{strings.Repeat("d/", 65) + "b.yaml": ""}, "d/d/", "64 levels"},
	} {
		t.Run(name, func(t *testing.T) {
			tc.files["a.yaml"] = configMap("a")
			objects, err := manifest.ReadFS(tc.files.onDisk(t))
			wantRefusal(t, objects, err, tc.place, tc.cause)
		})
	}
}

func TestWrongPathIsRefused(t *testing.T) {
	fsys := tree{"a.yaml": configMap("a"), "docs/README.md": "", "docs/values.yaml": "a: b"}.onDisk(t)
	for name, want := range map[string]error{"gone": fs.ErrNotExist, "/a.yaml": fs.ErrInvalid, "../a.yaml": fs.ErrInvalid, "": fs.ErrInvalid} {
		if objects, err := manifest.ReadFS(fsys, "a.yaml", name); objects != nil || !errors.Is(err, want) {
			t.Errorf("%q: got %d objects and %v, want %v", name, len(objects), err, want)
		}
	}
	objects, err := manifest.ReadFS(fsys, "a.yaml", "docs")
	wantRefusal(t, objects, err, "docs: ", "no manifest file")
	objects, err = manifest.ReadFS(fsys, "docs/values.yaml")
	wantRefusal(t, objects, err, "docs/values.yaml:1: ", "no kind")
	objects, err = manifest.ReadFS(nil)
	wantRefusal(t, objects, err, "", "nil")
}
