package state

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// There is no standard for a status that refuses a spec, so these go by the usual words.
var (
	failureWords = regexp.MustCompile(`(?i)fail|error|invalid|refus|reject|forbid|denied|immutable|unsupported|` +
		`not ?(supported|allowed)|cannot|degraded|stalled|blocked`)
	healthWords  = regexp.MustCompile(`(?i)ready|available|valid|accepted|synced|reconcile|applied|succe`)
	waitingWords = regexp.MustCompile(`(?i)progress|wait|pending|reconciling|creating|updating|rolling|not ?ready|unavailable`)
	pauseWords   = regexp.MustCompile(`(?i)paus|suspend|unmanaged`)
)

// Complaints lists what the object's status says is wrong.
func Complaints(obj *unstructured.Unstructured) []string {
	var all []string
	for _, c := range currentConditions(obj) {
		why := c.reason + " " + c.message
		bad := c.status != "True" && (failureWords.MatchString(why) || healthWords.MatchString(c.kind) && !waitingWords.MatchString(why))
		if failureWords.MatchString(c.kind) {
			bad = c.status == "True"
		}
		if bad {
			all = append(all, c.String())
		}
	}
	for _, leaf := range statusTexts(obj) {
		if !Within(leaf.Path, "status.conditions") && failureWords.MatchString(fmt.Sprint(leaf.Path, " ", leaf.Value)) {
			all = append(all, fmt.Sprintf("%s: %s", leaf.Path, leaf.Value))
		}
	}
	return all
}

// Unready lists the conditions by which the object is not yet well, for whatever reason.
func Unready(obj *unstructured.Unstructured) []string {
	var all []string
	for _, c := range currentConditions(obj) {
		if c.status != "True" && healthWords.MatchString(c.kind) && !failureWords.MatchString(c.kind) {
			all = append(all, c.String())
		}
	}
	return all
}

// Admits reports whether the object's status complains, or quotes the error.
func Admits(obj *unstructured.Unstructured, err string) bool {
	return len(Complaints(obj)) > 0 ||
		slices.ContainsFunc(statusTexts(obj), func(leaf Leaf) bool { return strings.Contains(fmt.Sprint(leaf.Value), err) })
}

// Paused reports whether the object asks its controller to leave things as they are.
func Paused(obj *unstructured.Unstructured) bool {
	return slices.ContainsFunc(Leaves(obj.Object), func(leaf Leaf) bool {
		value := fmt.Sprint(leaf.Value)
		isWord := !strings.ContainsAny(value, " /:-")
		return !Within(leaf.Path, "status") && leaf.Path != "metadata.name" &&
			(value == "true" && pauseWords.MatchString(leaf.Path) || isWord && pauseWords.MatchString(value))
	})
}

type condition struct{ kind, status, reason, message string }

func (c condition) String() string { return fmt.Sprintf("%s=%s (%s)", c.kind, c.status, c.reason) }

func currentConditions(obj *unstructured.Unstructured) []condition {
	var all []condition
	list, _, _ := unstructured.NestedSlice(obj.Object, "status", "conditions")
	for _, item := range list {
		content, _ := item.(map[string]any)
		text := func(key string) string {
			value, _ := content[key].(string)
			return value
		}
		if generation, _ := content["observedGeneration"].(int64); generation == 0 || generation == obj.GetGeneration() {
			all = append(all, condition{text("type"), text("status"), text("reason"), text("message")})
		}
	}
	return all
}

func statusTexts(obj *unstructured.Unstructured) []Leaf {
	return slices.DeleteFunc(Leaves(map[string]any{"status": obj.Object["status"]}), func(leaf Leaf) bool {
		text, _ := leaf.Value.(string)
		return text == ""
	})
}
