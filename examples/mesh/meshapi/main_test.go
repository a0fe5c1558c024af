package main

import (
	"errors"
	"net"
	"net/http"
	"testing"

	"github.com/reconcilekit/reconcilekit/examples/mesh/remote"
)

func TestItServesOnLoopbackAndKeepsAMeshThatHasContents(t *testing.T) {
	listener, err := listen(0)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: remote.NewServer()}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	if ip := listener.Addr().(*net.TCPAddr).IP; ip.String() != "127.0.0.1" {
		t.Fatalf("it listens on %s", ip)
	}

	api, ctx := remote.Client{URL: "http://" + listener.Addr().String()}, t.Context()
	for i, call := range []struct{ got, want error }{
		{api.Put(ctx, "/meshes/a/nodes/n", 1), remote.ErrNotFound},
		{api.Put(ctx, "/meshes/a", 1), nil},
		{api.Put(ctx, "/meshes/ab", 1), nil},
		{api.Put(ctx, "/meshes/a/nodes/n", 1), nil},
		{api.Delete(ctx, "/meshes/a"), remote.ErrNotEmpty},
		{api.Delete(ctx, "/meshes/a/nodes/n"), nil},
		{api.Delete(ctx, "/meshes/a"), nil},
		{api.Delete(ctx, "/meshes/a"), remote.ErrNotFound},
	} {
		if !errors.Is(call.got, call.want) {
			t.Errorf("call %d gave %v, want %v", i+1, call.got, call.want)
		}
	}
}
