package search

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// serveFlag, with a server's URL and a namespace after it, makes the test binary an operator.
const serveFlag = "-serve"

// This is no TestMain, as the earlier release is built without the file that has that.
func init() {
	if len(os.Args) != 4 || os.Args[1] != serveFlag {
		return
	}
	ctrllog.SetLogger(logr.Discard())
	if err := serve(os.Args[2], os.Args[3]); !errors.Is(err, io.EOF) {
		log.Fatal(err)
	}
	os.Exit(0)
}

// serve answers each call on the standard input with an outcome, until that ends.
func serve(server, namespace string) error {
	ctx := context.Background()
	op, err := startKit(false, kitOptions)(ctx, &rest.Config{Host: server, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}, namespace)
	calls, outcomes := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for err == nil {
		var c call
		if err = calls.Decode(&c); err == nil {
			err = outcomes.Encode(op.reconcile(ctx, c))
		}
	}
	return err
}
