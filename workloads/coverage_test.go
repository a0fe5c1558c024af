package workloads_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/workloads"
)

const (
	mountsSettings = `{containers: [{name: app, image: web, volumeMounts: [{name: v, mountPath: /v}]}], volumes: [{name: v, configMap: {name: in}}]}`
	usesBlob       = `containers: [{name: app, image: web, env: [{name: A, valueFrom: {configMapKeyRef: {name: in, key: blob, optional: %t}}}]}]`
)

func TestBinaryDataReachesOnlyAVolume(t *testing.T) {
	for name, c := range map[string]struct {
		spec  string
		rolls bool
	}{
		"envFrom":  {usesSettings, false},
		"env":      {fmt.Sprintf(usesBlob, true), false},
		"a volume": {mountsSettings, true},
		"both": {`{containers: [{name: app, image: web, envFrom: [{configMapRef: {name: in}}], volumeMounts: [{name: v, mountPath: /v}]}],
  volumes: [{name: v, configMap: {name: in}}]}`, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			in, web := f.Create(rig.ConfigMap("in")), f.Create(idle(c.spec))
			f.wantRoll(false, web, "the first call")
			for _, value := range []string{"YQ==", "Yg==", "null", "YQ=="} {
				f.Patch(in, `binaryData: {blob: %s}`, value)
				f.wantRoll(c.rolls, web, "binaryData is "+value)
			}
			f.Patch(in, `{binaryData: null, data: {blob: a}}`)
			f.wantRoll(!c.rolls, web, "the same value as text")
		})
	}
}

func TestARestartWaitsForAVariableThatIsOnlyInBinaryData(t *testing.T) {
	f := newFixture(t)
	in := f.Create(rig.Set(rig.ConfigMap("in"), "binaryData.blob", "YQ=="))
	web := f.Create(idle(fmt.Sprintf(`{initContainers: [{name: init, image: web, envFrom: [{configMapRef: {name: in}}]}], `+usesBlob+`}`, false)))
	f.wantRoll(false, web, "the first call")
	f.Patch(in, `data: {key: changed}`)
	entry, err := f.restarter().Sync(t.Context(), f.Get(web))
	rig.Must(t, err)
	rig.WantText(t, entry.Message, "could not start without ConfigMap/in/blob")
}

// plainDigest is what every release stores under a ConfigMap's plain ID.
func plainDigest(pairs ...string) string {
	data := map[string][]byte{}
	for i := 0; i < len(pairs); i += 2 {
		data[pairs[i]] = []byte(pairs[i+1])
	}
	mac := hmac.New(sha256.New, nil)
	_ = json.NewEncoder(mac).Encode(data) // a hash takes every write
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:12])
}

func TestADigestOfOtherDataHasAnotherID(t *testing.T) {
	for stored, due := range map[string]bool{"value": false, "earlier": true} {
		t.Run(stored, func(t *testing.T) {
			f := newFixture(t)
			in := f.Create(rig.Set(rig.ConfigMap("in"), "binaryData.blob", "YQ=="))
			web := f.Create(rig.With(idle(usesSettings), fmt.Sprintf(`%s={"data":{"ConfigMap/in":%q}}`, baselineKey, plainDigest("key", stored, "blob", "a"))))
			want := func(id string) {
				t.Helper()
				rig.Equal(t, "baseline", f.Get(web).GetAnnotations()[baselineKey], fmt.Sprintf(`{"data":{%q:%q}}`, id, plainDigest("key", "value")))
			}
			f.wantRoll(due, web, "the upgrade")
			want("ConfigMap/in;text")
			f.Patch(in, `binaryData: null`)
			f.wantRoll(false, web, "binaryData has gone")
			want("ConfigMap/in")
		})
	}
}

func TestKeysAndKindsCanBeLeftOut(t *testing.T) {
	f := newFixture(t)
	in, tls := f.Create(rig.ConfigMap("in")), f.Create(rig.Secret("tls"))
	web := f.Create(idle(`containers: [{name: app, image: web, envFrom: [{configMapRef: {name: in}}],
  env: [{name: A, valueFrom: {secretKeyRef: {name: tls, key: key}}}]}]`))
	f.wantRoll(false, web, "the first call")
	for i, c := range []struct {
		list           string
		size, key, tls bool
	}{
		{"ConfigMap/in/size, Secret/*", false, true, false},
		{"ConfigMap/in/key,ConfigMap/in/size,Secret/tls/other", false, false, true},
		{"ConfigMap/*,Secret/tls/key", false, false, false},
		{"ConfigMap/in/key,ConfigMap/other/size,Secret/in/size", true, false, true},
		{"", true, true, true},
	} {
		f.Patch(web, `metadata: {annotations: {%s: %q}}`, workloads.RestartIgnoreAnnotation, c.list)
		f.wantRoll(false, web, "the list has become "+c.list)
		f.Patch(in, `data: {size: "%d"}`, i)
		f.wantRoll(c.size, web, "the size, under "+c.list)
		f.Patch(in, `data: {key: "%d"}`, i)
		f.wantRoll(c.key, web, "the other key, under "+c.list)
		f.Patch(tls, `stringData: {key: "%d"}`, i)
		f.wantRoll(c.tls, web, "the Secret, under "+c.list)
	}
	for _, bad := range []string{"Secret/", "Secret/tls-*", "Secret/*/key", "Secret/tls/", "Secret/tls/*", "Secret/tls/a/b", "Secret//key", "*/tls"} {
		_, err := f.restarter().Due(t.Context(), rig.With(f.Get(web), workloads.RestartIgnoreAnnotation+"="+bad))
		rig.WantError(t, err, fmt.Sprintf("%q", bad), "ConfigMap/NAME/KEY")
	}
}
