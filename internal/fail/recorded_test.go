package fail_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/report"
)

// eachVersion runs test on the answers of each Kubernetes version that the Makefile names. hack/answers records them.
func eachVersion(t *testing.T, test func(t *testing.T, version string, answers map[string]error)) {
	makefile, err := os.ReadFile("../../Makefile")
	versions := regexp.MustCompile(`(?m)^KUBERNETES_VERSIONS \?= (.+)$`).FindSubmatch(makefile)
	if versions == nil {
		t.Fatalf("the Makefile names no versions: %v", err)
	}
	for version := range strings.FieldsSeq(string(versions[1])) {
		t.Run(version, func(t *testing.T) {
			data, err := os.ReadFile(filepath.Join("testdata", version+".yaml"))
			if err != nil {
				t.Fatalf("%v: run make record-answers", err)
			}
			var recorded map[string]metav1.Status
			if err := yaml.UnmarshalStrict(data, &recorded); err != nil {
				t.Fatal(err)
			}
			answers := map[string]error{}
			for name, status := range recorded {
				answers[name] = &apierrors.StatusError{ErrStatus: status}
			}
			test(t, version, answers)
		})
	}
}

// meaning lists all that the package reads in an answer, so that a match on the wrong answer shows too.
func meaning(err error) string {
	var all []string
	note := func(holds bool, words ...any) {
		if holds {
			all = append(all, strings.TrimSpace(fmt.Sprintln(words...)))
		}
	}
	note(report.IsPermanent(fail.On(configMap, err)), "permanent")
	note(fail.MayHaveLanded(err), "may have landed")
	note(fail.IsValidationFailure(err), "validation")
	note(fail.IsFieldRejection(err), "field")
	note(fail.IsImmutable(err), "immutable")
	note(fail.IsAllocated(err), "allocated")
	note(slices.ContainsFunc(fail.Causes(err), fail.IsOverLimit), "over a limit")
	note(slices.ContainsFunc(fail.Causes(err), fail.IsAboutNull), "null")
	note(fail.UnknownFields(err) != nil, "unknown", fail.UnknownFields(err))
	note(fail.IsSchemaMismatch(err), "schema mismatch")
	note(fail.IsRace(err), "race")
	note(fail.Conflicts(err) != nil, "conflicts", fail.Conflicts(err))
	note(fail.IsCRDTerminating(err), "CRD terminating")
	note(fail.Lacks(err, "missing"), "lacks missing")
	note(fail.DeniedBy(err) != "", "denied by", fail.DeniedBy(err))
	note(fail.UnansweredBy(err) != "", "unanswered by", fail.UnansweredBy(err))
	used, limits := fail.QuotaFigures(err)
	note(fail.IsOverQuota(err), "quota", used, limits)
	note(fail.IsConversionFailure(err), "conversion from", fail.ConvertedFrom(err))
	if which := fail.Inconvertible(err); which != nil {
		versions := []string{"dropped.example.com/v1", "dropped.example.com/v2"}
		note(true, "inconvertible", slices.DeleteFunc(versions, func(version string) bool { return !which(version) }))
	}
	return strings.Join(all, ", ")
}

func TestWhatEachRecordedAnswerMeans(t *testing.T) {
	const rejected = "permanent, validation, field"
	meanings := map[string]string{
		"invalid value":                    rejected,
		"immutable selector":               rejected + ", immutable",
		"immutable field of a StatefulSet": rejected + ", immutable",
		"allocated node port":              "validation, field, allocated",
		"null in a custom resource":        rejected + ", null",
		"too long":                         rejected + ", over a limit",
		"too many items":                   rejected + ", over a limit",
		"rule on a size":                   rejected + ", over a limit",

		"unknown fields under strict validation": rejected + ", unknown [status.conditions.observedGeneration status.observedGeneration]",

		"unknown field in an apply":  "permanent, schema mismatch",
		"mistyped field in an apply": "permanent, schema mismatch",
		"duplicate key in an apply":  "permanent, schema mismatch",

		"stale resourceVersion":       "race",
		"conflict over a field":       "permanent, conflicts [{data.key person false}]",
		"conflict with a subresource": "permanent, conflicts [{spec.replicas person true}]",

		"missing namespace":     "lacks missing",
		"missing permission":    "",
		"terminating namespace": "",
		"terminating CRD":       "CRD terminating",
		"exceeded quota":        "quota map[pods:1 requests.cpu:400m] map[pods:1 requests.cpu:500m]",

		"policy denies":                    "",
		"webhook denies":                   "denied by review.example.com",
		"webhook denies without a message": "denied by review.example.com",
		"webhook denies as Invalid":        "field, denied by review.example.com",
		"webhook does not answer":          "may have landed, unanswered by review.example.com",

		"conversion webhook does not answer": "may have landed, conversion from v1",
		"dropped version":                    "may have landed, inconvertible [dropped.example.com/v1]",
		"field that another version lacks":   "may have landed, inconvertible [dropped.example.com/v1 dropped.example.com/v2]",
	}
	eachVersion(t, func(t *testing.T, version string, answers map[string]error) {
		for name, want := range meanings {
			switch err := answers[name]; {
			case err == nil && name == "policy denies" && strings.HasPrefix(version, "1.29."): // it does not serve the kind
			case err == nil:
				t.Errorf("%s is not recorded", name)
			case meaning(err) != want:
				t.Errorf("%s:\n got %q\nwant %q\nfrom %v", name, meaning(err), want, err)
			case meaning(fmt.Errorf("applying: %w", err)) != want:
				t.Errorf("%s means something else once it is wrapped", name)
			}
		}
		for name := range answers {
			if _, known := meanings[name]; !known {
				t.Errorf("%s is recorded, and not in the table", name)
			}
		}
	})
}

func TestWhatIsLeftOfARecordedAnswerAboutASecret(t *testing.T) {
	eachVersion(t, func(t *testing.T, _ string, answers map[string]error) {
		for name, want := range map[string]string{
			"invalid value":             "spec.replicas: FieldValueInvalid",
			"unknown field in an apply": ".dta: field not declared in schema",
			"conflict over a field":     `.data.key: conflict with "person" using v1`,
			"stale resourceVersion":     "the object has been modified",
			"missing namespace":         `namespaces "missing" not found`,
			"missing permission":        `User "nobody" cannot create resource "secrets" in API group "" in the namespace "default"`,
			"exceeded quota":            "exceeded quota: small",
			"webhook denies":            `admission webhook "review.example.com" denied the request`,
			"webhook denies as Invalid": `admission webhook "review.example.com" denied the request; data.key: FieldValueInvalid`,
			"webhook does not answer":   `failed calling webhook "review.example.com"`,
			"terminating namespace": "unable to create new content in namespace going because it is being terminated; " +
				"metadata.namespace: NamespaceTerminating",
		} {
			got, _, _ := strings.Cut(fmt.Sprint(fail.On(secret, answers[name])), ": the server answered")
			if got != "Secret ns/it: "+want {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
	})
}

func TestARecordedRefusalLosesWhatChangesBetweenTries(t *testing.T) {
	eachVersion(t, func(t *testing.T, _ string, answers map[string]error) {
		if got := fail.WhyPodIsRefused("Error creating: " + answers["exceeded quota"].Error()); got != "exceeded quota: small" {
			t.Errorf("got %q for a Pod", got)
		}
		for name, want := range map[string]string{
			"immutable selector":  "FieldValueInvalidspec.selector field is immutable",
			"allocated node port": "FieldValueInvalidspec.ports.nodePort provided port is already allocated",
		} {
			if got := fail.Complaint(fail.Causes(answers[name])[0]); got != want {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
	})
}

func TestAWebhooksOwnWordsAreNotTakenForTheServers(t *testing.T) {
	for _, quoted := range []string{`failed calling webhook "other"`, `strict decoding error: unknown field "status.observedGeneration"`} {
		err := answer(400, "", `admission webhook "w" denied the request: `+quoted)
		if got := meaning(err); got != "denied by w" {
			t.Errorf("got %q for %v", got, err)
		}
	}
	if got := meaning(answer(413, "RequestEntityTooLarge", `admission webhook "w" denied the request`)); got != "denied by w" {
		t.Errorf("got %q for a webhook's 413", got)
	}
}
