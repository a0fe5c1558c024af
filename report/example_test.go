package report_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/reconcilekit/reconcilekit/report"
)

// No error does not mean finished.
func ExampleEntries() {
	entries := report.Entries{
		{Ref: report.Ref{Kind: "ConfigMap", Namespace: "shop", Name: "settings"}, Action: report.Unchanged},
		{Ref: report.Ref{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}, Action: report.Created,
			Waiting: true, Message: "Available: 0/2", RetryAfter: 2 * time.Second},
	}
	for _, entry := range entries {
		fmt.Println(entry)
	}
	status := entries.Status()
	fmt.Println(entries.Err(), status.Done, status.RetryAfter)
	fmt.Println(status.Message)
	// Output:
	// unchanged ConfigMap shop/settings
	// created Deployment.apps shop/web: Available: 0/2
	// <nil> false 2s
	// waiting for Deployment.apps shop/web (Available: 0/2)
}

// One failure that may pass makes the whole worth a retry.
func ExampleIsPermanent() {
	invalid := &report.Error{Ref: report.Ref{Kind: "Service", Name: "web"}, Err: errors.New("it has no port"), Permanent: true}
	timeout := &report.Error{Ref: report.Ref{Kind: "Secret", Name: "key"}, Err: errors.New("timeout")}

	fmt.Println(report.IsPermanent(invalid))
	fmt.Println(report.IsPermanent(errors.Join(invalid, timeout)))
	// Output:
	// true
	// false
}
