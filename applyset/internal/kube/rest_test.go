package kube

import (
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestAPageThatIsCutShortIsAnError(t *testing.T) {
	for text, want := range map[string]string{
		`{"kind":"List","metadata":{"continue":"next"},"items":[{"metadata":{"name":"a"}},{"metadata":{"name":"b"}}]}`: "ab",
		`{"items":[{"metadata":{"name":"a"}}],"kind":"List","metadata":{"continue":"next"}}`:                           "a",
		`{"items":null,"metadata":{"continue":"next"}}`:                                                                "",
	} {
		var names string
		page, err := decodePage(strings.NewReader(text), func(obj client.Object) { names += obj.GetName() })
		if err != nil || names != want || page.Continue != "next" {
			t.Errorf("%s gave %q, %+v, %v", text, names, page, err)
		}
		for end := range len(text) {
			if _, err := decodePage(strings.NewReader(text[:end]), func(client.Object) {}); err == nil {
				t.Errorf("%q passed for a whole page", text[:end])
			}
		}
	}
}
