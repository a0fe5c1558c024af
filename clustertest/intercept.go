package clustertest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// Intercept returns a copy of cfg that runs fn round each request, perhaps from
// several goroutines at once.
//
// send passes the request to the server, once at most, and fails only if no
// reply comes. What fn does decides what the client sees:
//
//   - It returns nil: the server's reply. The request is sent if fn did not send it.
//   - It returns an error without calling send: a request that failed.
//   - It calls send and returns an error: a request that took effect and lost its reply.
//
// A change that fn makes to the cluster before send is a race between the
// client's read and its write. An error from k8s.io/apimachinery/pkg/api/errors
// reaches the client as that HTTP status, and any other as a transport error.
// client-go retries neither by itself.
func Intercept(cfg *rest.Config, fn func(req Request, send func() error) error) *rest.Config {
	return wrap(cfg, func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		var (
			once    sync.Once
			resp    *http.Response
			sendErr error
		)
		send := func() error {
			once.Do(func() { resp, sendErr = next.RoundTrip(req) })
			return sendErr
		}

		injected := fn(describe(req), send)
		if injected == nil {
			err := send()
			return resp, err
		}
		once.Do(func() {
			if req.Body != nil {
				_ = req.Body.Close()
			}
		})
		if resp != nil {
			_ = resp.Body.Close()
		}
		if errors.Is(injected, sendErr) {
			return nil, injected // a real failure, which client-go should treat as usual
		}
		if status := apierrors.APIStatus(nil); errors.As(injected, &status) {
			return statusResponse(req, status.Status())
		}
		return nil, unretried(injected)
	})
}

// statusResponse has no Retry-After header, with which client-go would retry.
func statusResponse(req *http.Request, status metav1.Status) (*http.Response, error) {
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	status.Status = metav1.StatusFailure
	if status.Code == 0 {
		status.Code = http.StatusInternalServerError
	}
	body, err := json.Marshal(status)
	if err != nil {
		return nil, fmt.Errorf("encode the injected status: %w", err)
	}
	return &http.Response{
		StatusCode:    int(status.Code),
		Header:        http.Header{"Content-Type": {"application/json"}},
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: int64(len(body)),
		Request:       req,
	}, nil
}

// unretried disguises an error that looks like a broken connection. client-go
// knows those by type and by text, and would hide one behind a retry.
func unretried(err error) error {
	if utilnet.IsConnectionReset(err) || utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err) {
		return errors.New("injected: " + strings.ReplaceAll(err.Error(), " ", "-"))
	}
	return err
}
