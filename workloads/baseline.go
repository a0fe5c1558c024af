package workloads

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
)

// This file decides on a restart. It does no I/O.

// absent is the digest of optional data that does not exist.
const absent = "-"

// baseline is what the running Pods were started with.
type baseline struct {
	// Data has a digest for each use. One that the template gains is thus new, and no change.
	Data map[string]string `json:"data"`
	// Next replaces Data once the Pod template's digest is no longer Template:
	// the Pods of any later template start with that data.
	Next     map[string]string `json:"next,omitempty"`
	Template string            `json:"template,omitempty"`
}

// readBaseline takes a damaged baseline for none, which restarts nothing.
func readBaseline(text string) baseline {
	var b baseline
	if json.Unmarshal([]byte(text), &b) != nil {
		return baseline{}
	}
	return b
}

func (b baseline) String() string {
	text, _ := json.Marshal(b) // maps of strings always can be
	return string(text)
}

// contents is the data of an input that exists.
type contents struct {
	data map[string][]byte
	// salt is a Secret's UID, without which a reader of the workload could try out values.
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
	template string
	// changed has the inputs that call for a restart, and missing those that a new Pod could not start without.
	changed, missing []string
}

func judge(b baseline, template string, all uses, found map[input]*contents) verdict {
	known := map[string]string{}
	maps.Copy(known, b.Data)
	if b.Template != template {
		maps.Copy(known, b.Next)
	}
	v := verdict{before: map[string]string{}, after: map[string]string{}, template: template}
	var gone []use
	for _, u := range all.sorted() {
		was, now, required := known[u.id()], found[u.input].digest(u.key), all[u]
		switch {
		case now == absent && required:
			v.missing, now = append(v.missing, u.id()), was
		case found[u.input] == nil && was != "":
			gone, now = append(gone, u), was // it may be on its way to being created again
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
