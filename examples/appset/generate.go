package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// generate returns an App for every entry, or else an error.
func generate(ctx context.Context, c client.Reader, set *AppSet) ([]*App, error) {
	entries := set.Spec.Entries
	if set.Spec.EntriesFrom != "" {
		key := client.ObjectKey{Namespace: set.Namespace, Name: set.Spec.EntriesFrom}
		more, err := readEntries(ctx, c, key)
		if err != nil {
			return nil, fmt.Errorf("read entries from ConfigMap %s: %w", key, err)
		}
		entries = slices.Concat(entries, more)
	}
	var apps []*App
	seen := map[string]bool{}
	for i, entry := range entries {
		name := entry["name"]
		if name == "" || seen[name] {
			return nil, fmt.Errorf("entry %d needs a name of its own, and has %q", i+1, name)
		}
		seen[name] = true
		spec, err := render(set.Spec.Template, entry)
		if err != nil {
			return nil, err
		}
		app := &App{Spec: spec}
		app.Namespace, app.Name = set.Namespace, set.Name+"-"+name
		apps = append(apps, app)
	}
	return apps, nil
}

func readEntries(ctx context.Context, c client.Reader, key client.ObjectKey) ([]Entry, error) {
	source := &corev1.ConfigMap{}
	if err := c.Get(ctx, key, source); err != nil {
		return nil, err
	}
	var entries []Entry
	if err := yaml.UnmarshalStrict([]byte(source.Data["entries"]), &entries); err != nil {
		return nil, err
	}
	if entries == nil {
		return nil, fmt.Errorf("its key %q is missing or blank; an empty list is written []", "entries")
	}
	return entries, nil
}

func render(template AppSpec, entry Entry) (spec AppSpec, err error) {
	spec.Data = maps.Clone(template.Data)
	for _, field := range slices.Sorted(maps.Keys(spec.Data)) { // so that the error is the same on each pass
		spec.Data[field] = os.Expand(spec.Data[field], func(key string) string {
			value, ok := entry[key]
			if !ok {
				err = fmt.Errorf("entry %q has no value for ${%s}", entry["name"], key)
			}
			return value
		})
	}
	return spec, err
}
