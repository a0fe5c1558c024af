package converge_test

import (
	"fmt"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestAListItemThatACreateAcceptsTwiceIsAppliedOnce(t *testing.T) {
	twice := deployment("",
		`imagePullSecrets: [{name: a}, {name: a}], hostAliases: [{ip: 127.0.0.1, hostnames: [a]}, {ip: 127.0.0.1, hostnames: [b]}],`,
		`ports: [{containerPort: 80}, {containerPort: 80, protocol: TCP, name: http}, {containerPort: 80, protocol: UDP}],`)
	account := rig.YAML(`{apiVersion: v1, kind: ServiceAccount, secrets: [{name: a}, {name: a}],
  metadata: {name: web, finalizers: [example.com/a, example.com/a]}}`)
	for name, exists := range map[string]bool{"new": false, "adopted": true} {
		t.Run(name, func(t *testing.T) {
			c := newCase(t)
			if exists {
				c.Options.Apply.Adopt = true
				c.Create(twice)
			}
			c.Converge(twice, account)
			c.WantField(twice, podSpec+".imagePullSecrets", "[map[name:a]]")
			c.WantField(twice, podSpec+".hostAliases", "[map[hostnames:[a b] ip:127.0.0.1]]")
			rig.WantText(t, fmt.Sprint(rig.Field(c.Get(twice), podSpec)),
				"ports:[map[containerPort:80 name:http protocol:TCP] map[containerPort:80 protocol:UDP]]")
			c.WantField(account, "secrets", "[map[name:a]]")
			wantAtRest(c, twice, account)
		})
	}
}

// An apply can carry only one of the names, and a Service may refer to the other.
func TestAPortWithTwoNamesIsRefusedAndLosesNeither(t *testing.T) {
	c := newCase(t)
	named := deployment("", "", `ports: [{containerPort: 80, name: http}, {containerPort: 80, name: metrics}],`)
	_, err := c.Sync(named)
	rig.WantError(t, err, "/web", ".ports", "duplicate entries for key [containerPort=80")
	c.Want(rig.Gone, named)
}

func TestOfTwoVariablesWithOneNameTheLastCounts(t *testing.T) {
	c := newCase(t)
	twice := deployment("", "", `env: [{name: A, value: first}, {name: B, value: b}, {name: A, value: last}, {name: C, value: "$(A)"}],`)
	c.Converge(twice)
	rig.WantText(t, fmt.Sprint(rig.Field(c.Get(twice), podSpec)), "env:[map[name:B value:b] map[name:A value:last] map[name:C value:$(A)]]")
	wantAtRest(c, twice)

	// B would lose its value with the first A.
	_, err := c.Sync(deployment("", "", `env: [{name: A, value: first}, {name: B, value: "$(A)"}, {name: A, value: last}],`))
	rig.WantError(t, err, "/web", ".env", `duplicate entries for key [name="A"]`)
	if !report.IsPermanent(err) {
		t.Errorf("%v is not permanent", err)
	}
}
