package controller

// This file is not part of the tutorial. It does what the scaffold's Makefile would.

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"
)

func TestMain(m *testing.M) {
	cache, err := os.UserCacheDir()
	for name, value := range map[string]string{
		"KUBEBUILDER_ASSETS":                     filepath.Join(cache, "reconcilekit", "kubernetes", "default"),
		"KUBEBUILDER_CONTROLPLANE_START_TIMEOUT": "2m",
		"KUBEBUILDER_CONTROLPLANE_STOP_TIMEOUT":  "2m",
	} {
		if err == nil && os.Getenv(name) == "" {
			err = os.Setenv(name, value)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

func TestTheRoleGrantsExactlyWhatTheMarkersAskFor(t *testing.T) {
	add := func(to map[string]bool, group string, resources, verbs []string) {
		for _, resource := range resources {
			for _, verb := range verbs {
				to[verb+" "+resource+"."+group] = true
			}
		}
	}
	asked, granted := map[string]bool{}, map[string]bool{}
	code, err := os.ReadFile("website_controller.go")
	must(t, err)
	for _, marker := range regexp.MustCompile(`:rbac:groups=(.*),resources=(.*),verbs=(.*)`).FindAllStringSubmatch(string(code), -1) {
		add(asked, strings.Trim(marker[1], `"`), strings.Split(marker[2], ";"), strings.Split(marker[3], ";"))
	}
	text, err := os.ReadFile("../../config/rbac/role.yaml")
	must(t, err)
	var role rbacv1.ClusterRole
	must(t, yaml.Unmarshal(text, &role))
	for _, rule := range role.Rules {
		for _, group := range rule.APIGroups {
			add(granted, group, rule.Resources, rule.Verbs)
		}
	}
	if len(asked) == 0 || !maps.Equal(asked, granted) {
		t.Errorf("the markers ask for %v, and role.yaml grants %v; see the README for how to generate it", asked, granted)
	}
}
