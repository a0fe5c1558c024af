package workloads

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"

	"github.com/reconcilekit/reconcilekit/internal/baseline"
)

// This file decides on a restart. It does no I/O.

// absent is the digest of optional data that does not exist.
const absent = "-"

// contents is the data of an input that exists.
type contents struct {
	data map[string][]byte
	// salt is a Secret's UID. Without it, anyone who can read the workload could test guesses against the digest.
	salt string
}

func (c *contents) digest(key string) string {
	if c == nil {
		return absent
	}
	if key == "" {
		return digest(c.salt, c.data)
	}
	if value, ok := c.data[key]; ok {
		return digest(c.salt, map[string][]byte{key: value})
	}
	return absent
}

func digest(salt string, value any) string {
	mac := hmac.New(sha256.New, []byte(salt))
	_ = json.NewEncoder(mac).Encode(value) // it is plain data, and a hash takes every write
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:12])
}

// verdict compares a baseline with the inputs as they are.
type verdict struct {
	// before is the data that the Pods have, and after is what they would have if they restarted now.
	before, after map[string]string
	// template is the digest of the Pod template.
	template, epoch string
	// changed has the inputs that call for a restart.
	changed []string
	uses    uses
	// found has the data of the inputs whose change would restart the Pods, and nil for one that does not exist.
	found map[input]*contents
}

// newBaseline is the baseline of Pods that start now.
func (v verdict) newBaseline() string { return baseline.Record{Epoch: v.epoch, Data: v.after}.String() }

// judge compares the data that the Pods were started with against the data that was found.
func judge(b baseline.Record, template string, all uses, found map[input]*contents) verdict {
	known := map[string]string{}
	maps.Copy(known, b.Data)
	if b.Template != template {
		maps.Copy(known, b.Next)
	}
	v := verdict{before: map[string]string{}, after: map[string]string{}, template: template, epoch: b.Epoch, uses: all, found: found}
	var gone []use
	for _, u := range all.sorted() {
		was, now := known[u.id()], found[u.input].digest(u.key)
		switch {
		case !all[u].restarts:
			continue
		case now == absent && all[u].required, found[u.input] == nil && all[use{input: u.input}].required:
			now = was // no Pod can start while required data is missing
		case found[u.input] == nil && was != "":
			// A deleted optional input may be about to be re-created, so that alone restarts nothing.
			gone, now = append(gone, u), was
		case was != "" && was != now:
			v.changed = append(v.changed, u.input.String())
		}
		if was == "" {
			was = now
		}
		if now != "" {
			v.before[u.id()], v.after[u.id()] = was, now
		}
	}
	if v.changed != nil {
		for _, u := range gone {
			v.after[u.id()] = absent // the new Pods start without it
		}
	}
	slices.Sort(v.changed)
	v.changed = slices.Compact(v.changed)
	return v
}
