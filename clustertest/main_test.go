package clustertest_test

import (
	"context"
	"log"
	"os"
	"testing"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/clustertest"
)

var cluster *clustertest.Cluster

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	if inChild() {
		os.Exit(m.Run())
	}
	var err error
	cluster, err = clustertest.Start(context.Background(), clustertest.Options{CRDs: []string{"testdata"}})
	if err != nil {
		log.Fatal(err)
	}
	addPens(cluster.Client().Scheme())
	code := m.Run()
	if err := cluster.Stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}
