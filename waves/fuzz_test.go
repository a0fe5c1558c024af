package waves

import (
	"math/big"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/report"
)

// A wave is the number that was written or an error, never a silent 0.
func FuzzWave(f *testing.F) {
	for _, seed := range []string{"", "0", "-3", "+07", " 1", "1e3", "0x10", "1_0", "9223372036854775808", strings.Repeat("é", 300)} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, text string, argo bool) {
		key := WaveAnnotation
		if argo {
			key = argoWave
		}
		obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: map[string]string{key: text}}}
		plan, err := Sort(nil, []client.Object{obj}, Options{})
		number, ok := new(big.Int).SetString(text, 10)
		switch {
		case err == nil && (!ok || plan.Steps()[0].Wave != "wave "+number.String()):
			t.Fatalf("%q gave %s", text, plan.Steps()[0].Wave)
		case err != nil && ok && number.BitLen() < 32:
			t.Fatalf("%q was refused: %v", text, err)
		case err != nil && (!report.IsPermanent(err) || len(err.Error()) > 500):
			t.Fatalf("%q gave an error that is long or not permanent: %v", text, err)
		}
	})
}

func FuzzDependsOn(f *testing.F) {
	for _, seed := range []string{"", " ", ",", "/ConfigMap/a", "apps/namespaces/ns/Deployment/db, /Namespace/ns", "a/b", "//", "/namespaces//K/n", "/K/a,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		refs, err := parseDependsOn(text)
		var written []string
		for _, ref := range refs {
			if ref.Kind == "" || ref.Name == "" {
				t.Fatalf("%q gave %#v", text, ref)
			}
			scope := "/"
			if ref.Namespace != "" {
				scope = "/namespaces/" + ref.Namespace + "/"
			}
			written = append(written, ref.Group+scope+ref.Kind+"/"+ref.Name)
		}
		if all := len(refs) == strings.Count(text, ",")+1 || strings.TrimSpace(text) == ""; all != (err == nil) {
			t.Fatalf("%q gave %d targets and the error %v", text, len(refs), err)
		}
		if again, err := parseDependsOn(strings.Join(written, ",")); err != nil || !slices.Equal(again, refs) {
			t.Fatalf("%q gave %v, and written out again %v, %v", text, refs, again, err)
		}
	})
}
