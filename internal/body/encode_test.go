package body_test

import (
	"testing"
	"unicode/utf8"

	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestEncodeKeepsEachCharacterWhenReadAsYAML(t *testing.T) {
	const block = 0x100
	for first := rune(0); first < 0x10000+block; first += block {
		var text []rune
		for r := first; r < first+block && utf8.ValidRune(r); r++ {
			text = append(text, r, ' ')
		}
		data, err := body.Encode(map[string]any{"text": string(text)})
		rig.Must(t, err)
		var got map[string]string
		rig.Must(t, yaml.Unmarshal(data, &got))
		if got["text"] != string(text) {
			t.Errorf("the block at %U came back as %q", first, got["text"])
		}
	}
}
