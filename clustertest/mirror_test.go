package clustertest_test

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// mirror keeps one Secret for each key of a ConfigMap. It is sound, because it
// finds the Secrets to delete by listing them.
type mirror struct{ client.Client }

func newMirror(_ context.Context, cfg *rest.Config) (reconcile.Reconciler, error) {
	c, err := client.New(cfg, client.Options{})
	return mirror{c}, err
}

func (m mirror) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var parent corev1.ConfigMap
	if err := m.Get(ctx, req.NamespacedName, &parent); err != nil {
		return reconcile.Result{}, err
	}
	have, err := secretNames(ctx, m, req.Namespace)
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{}, m.converge(ctx, &parent, have)
}

func (m mirror) converge(ctx context.Context, parent *corev1.ConfigMap, have []string) error {
	for _, name := range slices.Sorted(maps.Keys(parent.Data)) {
		if !slices.Contains(have, name) {
			if err := m.Create(ctx, secret(parent.Namespace, name)); client.IgnoreAlreadyExists(err) != nil {
				return err
			}
		}
	}
	for _, name := range have {
		if _, wanted := parent.Data[name]; !wanted {
			if err := m.Delete(ctx, secret(parent.Namespace, name)); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

func secret(namespace, name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: configMap(namespace, name).ObjectMeta}
}

func secretNames(ctx context.Context, c client.Reader, namespace string) ([]string, error) {
	var list corev1.SecretList
	err := c.List(ctx, &list, client.InNamespace(namespace))
	var names []string
	for _, s := range list.Items {
		names = append(names, s.Name)
	}
	return names, err
}

// setKeys gives the ConfigMap exactly these keys, and creates it if need be.
func setKeys(c client.Client, key client.ObjectKey, keys ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		parent := configMap(key.Namespace, key.Name)
		if err := c.Create(ctx, parent.DeepCopy()); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
		if err := c.Get(ctx, key, parent); err != nil {
			return err
		}
		parent.Data = map[string]string{}
		for _, k := range keys {
			parent.Data[k] = ""
		}
		return c.Update(ctx, parent)
	}
}

func hasSecrets(c client.Client, key client.ObjectKey, want ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		have, err := secretNames(ctx, c, key.Namespace)
		if err == nil && !slices.Equal(have, want) {
			err = fmt.Errorf("the Secrets are %v, want %v", have, want)
		}
		return err
	}
}
