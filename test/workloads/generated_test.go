package workloads_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

const progressKey = "reconcilekit.io/progress"

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// generatingPair gives each call's number to a user and a password.
func generatingPair(c *kitrig.Case) {
	calls := 0
	c.Options.Generate = func(context.Context, client.Object) (map[string][]byte, error) {
		calls++
		return map[string][]byte{"user": fmt.Append(nil, "admin-", calls), "password": fmt.Append(nil, "hunter-", calls)}, nil
	}
}

func TestAnEmptiedSecretFailsAsALostOneDoes(t *testing.T) {
	for name, edit := range map[string]string{"all data": `data: null`, "a key": `data: {password: null}`, "a value": `data: {password: ""}`} {
		for _, down := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, down %t", name, down), func(t *testing.T) {
				c := kitrig.New(t, generatingPair, noWait, restarting)
				secret := credentials("host", `host: a, port: "5432"`)
				user := rig.Set(web, "spec.template.spec", rig.YAML(`containers: [{name: app, image: web, envFrom: [{secretRef: {name: credentials}}]}]`).Object)
				r := countRolls(c, user)
				rolled(c, r, 0, "the first rollout", secret, user)
				data := rig.Field(c.Get(secret), "data").(map[string]any)
				c.Patch(secret, "%s", edit)
				if down {
					c.Restart()
				}
				res, err := c.Fails(c.Syncing(secret, user))
				rig.WantError(t, err, "/credentials", "it was generated once and is now missing", "password", "restore it")
				rig.Must(t, equal([]any{res.Done(), report.IsPermanent(err), strings.Contains(err.Error(), "admin-")}, []any{false, true, false}))
				r.want(0, "the loss")

				c.Edit(secret, func(live *rig.Object) { live.Object["data"] = data })
				c.Restart()
				rolled(c, r, 0, "it was restored", secret, user)

				c.Patch(secret, "%s", edit)
				c.Restart()
				rolled(c, r, 1, "a new password", rig.With(secret, "generate=2"), user)
				c.WantField(secret, "data.password", encoded("hunter-2"))
			})
		}
	}
}

func TestNoPodOfAnEarlierWaveRestartsOntoAnEmptyPassword(t *testing.T) {
	c := kitrig.New(t, generatingPair, noWait, restarting)
	secret := rig.With(credentials("", ``), "wave=1")
	user := rig.Set(web, "spec.template.spec", rig.YAML(`containers: [{name: app, image: web, envFrom: [{secretRef: {name: credentials}}]}]`).Object)
	r := countRolls(c, user)
	rolled(c, r, 0, "the first rollout", secret, user)
	c.Patch(secret, `data: {password: ""}`)
	c.Restart()
	_, err := c.Sync(secret, user)
	rig.WantError(t, err, "missing a value for password")
	r.want(0, "the loss")
}

func TestTheKeysOfASecretFromAnEarlierReleaseAreLearnt(t *testing.T) {
	c := kitrig.New(t, generatingPair)
	secret := credentials("host", `host: a, port: "5432", note: ""`)
	atRest(c, secret)
	stored := c.Get(c.Parent).GetAnnotations()[progressKey]
	rig.WantText(t, stored, `,"keys":"password,user"`)
	forget := func() {
		c.Patch(c.Parent, `metadata: {annotations: {%s: %q}}`, progressKey, strings.Replace(stored, `,"keys":"password,user"`, "", 1))
		c.Restart()
	}
	forget()
	wantUpgraded(c, secret)
	rig.Equal(t, "progress", c.Get(c.Parent).GetAnnotations()[progressKey], stored)

	for _, edit := range []string{`data: {password: ""}`, `data: {password: null, user: null}`} {
		c.Patch(secret, "%s", edit)
		forget()
		_, err := c.Sync(secret)
		rig.WantError(t, err, "it was generated once and is now missing")
	}
}

func TestANewValueOfGenerateAddsOnlyTheMissingKeys(t *testing.T) {
	c := kitrig.New(t, generatingPair)
	first := credentials("host", `host: a`)
	second := rig.With(first, "generate=2")
	atRest(c, first)
	calls, failure := 0, errors.New("no entropy")
	c.Options.Generate = func(_ context.Context, secret client.Object) (map[string][]byte, error) {
		calls++
		password, err := base64.StdEncoding.DecodeString(fmt.Sprint(rig.Field(secret.(*rig.Object), "data.password")))
		return map[string][]byte{"password": []byte("other"), "uri": append([]byte("db://"), password...)}, errors.Join(err, failure)
	}
	atRest(c, first)
	_, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(second), c.Options)
	rig.Must(t, errors.Join(err, equal(calls, 0)))
	_, err = c.Sync(second)
	rig.WantError(t, err, "/credentials", "no entropy")

	failure = nil
	c.Restart()
	res, err := c.Sync(second)
	rig.Must(t, errors.Join(err, equal(entryOf(res, second).Action, report.Configured)))
	want := map[string]any{"host": encoded("a"), "user": encoded("admin-1"), "password": encoded("hunter-1"), "uri": encoded("db://hunter-1")}
	c.Restart()
	atRest(c, rig.Set(second, "metadata.labels.later", "change"))
	c.WantField(second, "data", want)
	rig.Must(t, equal(calls, 2))

	c.Patch(second, `data: {uri: null}`)
	_, err = c.Fails(c.Syncing(second))
	rig.WantError(t, err, "missing a value for uri")
}

func TestAnAdoptedSecretIsGeneratedOnlyIfItIsEmpty(t *testing.T) {
	for data, want := range map[string]map[string]any{
		`password: theirs`: {"password": encoded("theirs")},
		`password: ""`:     {"password": encoded("hunter-1"), "user": encoded("admin-1")},
	} {
		t.Run(data, func(t *testing.T) {
			c := kitrig.New(t, generatingPair)
			c.Options.Apply.Adopt = true
			secret := c.Create(rig.YAML(`{apiVersion: v1, kind: Secret, metadata: {name: credentials}, stringData: {%s}}`, data))
			atRest(c, credentials("", ``))
			c.WantField(secret, "data", want)
		})
	}
}

func TestAManagedKeyThatIsNotDesiredGoes(t *testing.T) {
	c := kitrig.New(t, generatingPair)
	secret := credentials("host,port", `host: a`)
	atRest(c, secret)
	want := map[string]any{"host": encoded("a"), "user": encoded("admin-1"), "password": encoded("hunter-1"), "theirs": encoded("x")}
	for _, down := range []bool{false, true} {
		c.Patch(secret, `stringData: {port: by hand, theirs: x}`)
		if down {
			c.Restart()
		}
		res := c.Until(c.Syncing(secret), func(result) error { return equal(rig.Field(c.Get(secret), "data"), want) })
		rig.Must(t, equal(entryOf(res, secret).Diff, []string{"- data.port"}))
		atRest(c, secret)
	}

	c.Options.Apply.NoForce = true
	c.Patch(secret, `stringData: {port: by hand}`)
	_, err := c.Fails(c.Syncing(secret))
	rig.WantError(t, err, "its key port is not desired", "NoForce")

	c.Options.Apply.NoForce = false
	c.Patch(secret, `immutable: true`)
	atRest(c, secret)
	c.WantField(secret, "data.port", encoded("by hand"))
}
