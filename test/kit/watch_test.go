package kit_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// transcript collects what the server sends.
type transcript struct {
	mu   sync.Mutex
	text []byte
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	return len(p), nil
}

func (t *transcript) has(text string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return bytes.Contains(t.text, []byte(text))
}

func TestAWatchBringsNoStrangerAndNoSecretsData(t *testing.T) {
	var events transcript
	c := kitrig.New(t, func(c *kitrig.Case) {
		c.REST.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(req *http.Request) (*http.Response, error) {
				resp, err := next.RoundTrip(req)
				if err == nil && req.URL.Query().Get("watch") == "true" {
					resp.Body = struct {
						io.Reader
						io.Closer
					}{io.TeeReader(resp.Body, &events), resp.Body}
				}
				return resp, err
			})
		})
	})
	const value = "open sesame"
	encoded := base64.StdEncoding.EncodeToString([]byte(value))
	member := rig.Set(rig.Secret("member"), "stringData.key", value)
	c.Converge(member)
	c.Create(rig.Set(rig.Secret("stranger"), "metadata.labels", map[string]any{"reconcilekit.io/managed-by": "another"}))
	c.Patch(member, `metadata: {labels: {edited: last-event}}`)
	rig.Eventually(t, func() error {
		if !events.has("last-event") {
			return errors.New("the edit has not arrived")
		}
		return nil
	})
	for _, text := range []string{"stranger", value, encoded} {
		if events.has(text) {
			t.Errorf("a watch brought %q", text)
		}
	}
}
