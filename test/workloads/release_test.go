package workloads_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

const (
	releaseFixture = "testdata/stored-by-bbc5d3b.yaml"
	sealKey        = "grown.reconcilekit.io/seal"
	// fixtureRevision is the revision of the fixture's Pods.
	fixtureRevision = "db-6bcb98b9b4"
)

// The desired objects from which the fixture was made. The parent "collected" has the first three, and
// restarted web when the settings went from "a" to "b". The parent "migrated" took legacy over. The
// parent "resized" was stopped on its way from 1Gi, while its StatefulSet did not exist.
var (
	releaseSettings = settings("b")
	releaseWeb      = using(rig.Deployment("web"), "web:1")
	releaseSecret   = credentials("host", `host: a`)
	releaseLegacy   = rig.Deployment("legacy")
	releaseDatabase = rig.Database("db", "2Gi")
)

// asReleased turns c to one of the fixture's parents, with that one's options.
func asReleased(c *kitrig.Case, parent string) {
	c.Parent = rig.App(parent)
	c.Options.Order.NoWait = true
	c.Options.Collect, c.Options.RestartOnChange = parent == "collected", parent == "collected"
	c.Options.GrowVolumes = parent == "resized"
	c.Options.Apply = applyset.Options{}
	if parent == "migrated" {
		c.Options.Apply = applyset.Options{Adopt: true, Takeover: applyset.Takeover{Managers: []string{"hands"}, KeepPodTemplates: true}}
	}
}

// revisionHere returns this cluster's name for the revision of the fixture's Pods. It is a hash that differs
// between versions of Kubernetes, and the controller replaces a Pod whose revision it does not know.
func revisionHere(c *kitrig.Case) (revision string) {
	probe := rig.Set(releaseDatabase, "spec.replicas", int64(0))
	probe.SetNamespace(c.Create(rig.Namespace("release-probe")).GetName())
	c.Create(probe)
	rig.Eventually(c.T, func() error {
		revision, _ = rig.Field(c.Get(probe), "status.updateRevision").(string)
		return equal(revision != "", true)
	})
	return revision
}

// loadRelease creates the fixture's objects. The server gives each a new UID, so every mention of the old one is replaced.
func loadRelease(c *kitrig.Case) {
	c.NS, c.Name = "release", "release"
	c.Create(rig.Namespace(c.NS))
	stored, err := os.ReadFile(releaseFixture)
	rig.Must(c.T, err)
	renamed := []string{fixtureRevision, revisionHere(c)}
	for _, document := range strings.Split(string(stored), "\n---\n")[1:] {
		obj := rig.YAML("%s", strings.NewReplacer(renamed...).Replace(document))
		oldUID := string(obj.GetUID())
		obj.SetUID("")
		renamed = append(renamed, oldUID, string(c.Create(obj).GetUID()))
		if record := obj.GetAnnotations()[recordKey]; record != "" {
			repacked := repack(c.T, record, strings.NewReplacer(renamed...))
			renamed = append(renamed, sealOf(record), sealOf(repacked))
			c.Patch(obj, `metadata: {annotations: {%s: %q}}`, recordKey, repacked)
		}
		c.Edit(obj, func(live *rig.Object) { live.SetManagedFields(obj.GetManagedFields()) })
		c.Parent = c.Get(rig.App("collected"))
	}
}

func repack(t testing.TB, record string, replacer *strings.Replacer) string {
	unzip, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(record)))
	rig.Must(t, err)
	text, err := io.ReadAll(unzip)
	rig.Must(t, err)
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, err = replacer.WriteString(zip, string(text))
	rig.Must(t, errors.Join(err, zip.Close()))
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

func sealOf(record string) string {
	sum := sha256.Sum256([]byte(record))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// wantUpgraded asserts that the first passes write to no member, and once at most to the parent.
func wantUpgraded(c *kitrig.Case, desired ...*rig.Object) {
	c.T.Helper()
	c.Recorder.Reset()
	c.Converge(desired...)
	c.Converge(desired...)
	if writes := c.Recorder.Writes(); len(writes) > 1 || len(writes) == 1 && writes[0].Resource != "apps" {
		c.T.Fatalf("the upgrade wrote %v", writes)
	}
}

func TestWhatTheWorkloadFeaturesStoredIsReadWhole(t *testing.T) {
	c := kitrig.New(t, generating, loadRelease)

	asReleased(c, "collected")
	r := &rolls{hands: c.Hands, workload: releaseWeb}
	r.look()
	password := rig.Field(c.Get(releaseSecret), "data.password")
	wantUpgraded(c, releaseSettings, releaseWeb, releaseSecret)
	r.want(0, "the upgrade")
	rolled(c, r, 1, "a change of data", settings("c"), releaseWeb, credentials("host", `host: b`))
	c.WantField(releaseSecret, "data", map[string]any{"host": "Yg==", "password": password})
	c.Delete(c.Parent)
	rig.Eventually(t, func() error { return c.Are(rig.Gone, c.Parent, releaseSettings, releaseWeb, releaseSecret) })

	asReleased(c, "migrated")
	const leftover = "spec.template.metadata.annotations.restarted-at"
	wantUpgraded(c, releaseLegacy)
	c.Converge(rig.Set(releaseLegacy, "spec.replicas", int64(3)))
	c.WantField(releaseLegacy, leftover, "monday")
	c.Converge(using(releaseLegacy, "web:2"))
	c.WantField(releaseLegacy, leftover, nil)

	asReleased(c, "resized")
	c.Want(rig.Gone, releaseDatabase)
	running := c.PodsAndClaims()
	rig.Must(t, equal(len(running), 4))
	rig.Must(t, equal(c.Get(rig.PVC("data-db-0")).GetAnnotations()[sealKey], sealOf(c.Get(c.Parent).GetAnnotations()[recordKey])))
	atRest(c, releaseDatabase)
	// A person had set this field, so only the record knows of it.
	c.WantField(releaseDatabase, "spec.minReadySeconds", 7)
	rig.Must(t, equal(c.PodsAndClaims(), running))
	rig.Must(t, equal(c.ClaimSizes(), "[2Gi 2Gi]"))
	rig.Must(t, equal(c.Get(c.Parent).GetAnnotations()[recordKey], ""))
}
