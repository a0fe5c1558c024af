package workloads

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/reconcilekit/reconcilekit/internal/baseline"
)

// This file decides on a restart. It does no I/O.

// absent is the digest of optional data that does not exist.
const absent = "-"

// contents is the data of an input that exists.
type contents struct {
	data map[string][]byte
	// binary has the keys of data that are from a ConfigMap's binaryData.
	binary []string
	// salt is a Secret's UID. Without it, anyone who can read the workload could test guesses against the digest.
	salt string
}

// digest covers one key or, for "", all. The same data must give the same digest in every release.
func (c *contents) digest(key string, within coverage) string {
	if c == nil {
		return absent
	}
	covered := maps.Clone(c.data)
	maps.DeleteFunc(covered, func(k string, _ []byte) bool {
		return key != "" && k != key || slices.Contains(within.except, k) || within.textOnly && slices.Contains(c.binary, k)
	})
	if key != "" && len(covered) == 0 {
		return absent
	}
	return digest(c.salt, covered)
}

// coverage says what a digest leaves out of the data of its use. It is a part of the digest's ID, so that
// a digest is never compared with one of other data, by this release or by one that knows only the plain ID.
type coverage struct {
	// textOnly leaves out a ConfigMap's binaryData, and except those keys.
	textOnly bool
	except   []string
}

// coverageOf leaves out binaryData only where there is some, so that most IDs are plain.
func coverageOf(u use, r role, c *contents) coverage {
	hasBinary := c != nil && slices.ContainsFunc(c.binary, func(key string) bool { return u.key == "" || u.key == key })
	return coverage{textOnly: hasBinary && !r.asFile, except: r.ignored}
}

// id reads like "ConfigMap/settings;text;!size". No name or key can hold a semicolon.
func (c coverage) id(u use) string {
	id := u.id()
	if c.textOnly {
		id += ";text"
	}
	for _, key := range c.except {
		id += ";!" + key
	}
	return id
}

// note is a digest, and what it covers.
type note struct {
	digest string
	coverage
}

// readNotes adds stored digests to known, under their plain IDs.
func readNotes(known map[string]note, stored map[string]string) {
	for _, id := range slices.Sorted(maps.Keys(stored)) {
		parts, n := strings.Split(id, ";"), note{digest: stored[id]}
		for _, part := range parts[1:] {
			if key, left := strings.CutPrefix(part, "!"); left {
				n.except = append(n.except, key)
			}
			n.textOnly = n.textOnly || part == "text"
		}
		known[parts[0]] = n
	}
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
	known := map[string]note{}
	readNotes(known, b.Data)
	if b.Template != template {
		readNotes(known, b.Next)
	}
	v := verdict{before: map[string]string{}, after: map[string]string{}, template: template, epoch: b.Epoch, uses: all, found: found}
	var gone []string
	for _, u := range all.sorted() {
		if !all[u].restarts {
			continue
		}
		c, was := found[u.input], known[u.id()]
		now := note{coverage: coverageOf(u, all[u], c)}
		now.digest = c.digest(u.key, now.coverage)
		switch {
		case now.digest == absent && all[u].required, c == nil && all[use{input: u.input}].required:
			now = was // no Pod can start while required data is missing
		case c == nil && was.digest != "":
			// A deleted optional input may be about to be re-created, so that alone restarts nothing.
			gone, now = append(gone, was.id(u)), was
		case was.digest == "", was.digest == now.digest:
			was = now
		case was.digest == c.digest(u.key, was.coverage):
			was = now // the data is the same, and only what counts of it has changed
		default:
			v.changed = append(v.changed, u.input.String())
		}
		if now.digest != "" {
			v.before[was.id(u)], v.after[now.id(u)] = was.digest, now.digest
		}
	}
	if v.changed != nil {
		for _, id := range gone {
			v.after[id] = absent // the new Pods start without it
		}
	}
	slices.Sort(v.changed)
	v.changed = slices.Compact(v.changed)
	return v
}
