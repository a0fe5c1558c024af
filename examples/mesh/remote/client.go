package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// The refusals that a caller can act on.
var (
	ErrNotFound = errors.New("it does not exist, or its mesh does not")
	ErrNotEmpty = errors.New("the mesh is not empty")
	ErrInvalid  = errors.New("the API refuses the request as invalid")
)

// timeout keeps an API that hangs from holding a worker.
const timeout = 10 * time.Second

// Client calls the API at URL.
type Client struct{ URL string }

// Put creates or replaces the object at path.
func (c Client) Put(ctx context.Context, path string, object any) error {
	body, err := json.Marshal(object)
	if err != nil {
		return fmt.Errorf("encode %s: %w", path, err)
	}
	return c.do(ctx, http.MethodPut, path, body)
}

// Delete deletes the object at path.
func (c Client) Delete(ctx context.Context, path string) error {
	return c.do(ctx, http.MethodDelete, path, nil)
}

func (c Client) do(ctx context.Context, method, path string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if op := (*net.OpError)(nil); errors.As(err, &op) {
		// Its text has the local port, so the condition would change on every try.
		return fmt.Errorf("%s %s: %w", method, req.URL, op.Err)
	}
	if err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, resp.Body) // the status says it all
	_ = resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusNotFound:
		err = ErrNotFound
	case http.StatusConflict:
		err = ErrNotEmpty
	case http.StatusBadRequest:
		err = ErrInvalid
	default:
		err = errors.New(resp.Status)
	}
	return fmt.Errorf("%s %s: %w", method, path, err)
}
