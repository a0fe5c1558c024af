package fail

import (
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// This file reads the refusals that come from webhooks and quotas.

var (
	deniedByWebhook   = regexp.MustCompile(`admission webhook "([^"]+)" denied the request`)
	failedWebhookCall = regexp.MustCompile(`failed calling webhook "([^"]+)"`)
	quotaFigures      = regexp.MustCompile(`is forbidden: exceeded quota: \S+, requested: \S+, used: (\S+), limited: (\S+)$`)
	podNameOrFigures  = regexp.MustCompile(`^.*[pP]ods? "[^"]*" is (forbidden|invalid): |, requested: .*$`)
)

// capture returns the text of the pattern's first group in err, or "".
func capture(pattern *regexp.Regexp, err error) string {
	if err == nil {
		return ""
	}
	if match := pattern.FindStringSubmatch(err.Error()); match != nil {
		return match[1]
	}
	return ""
}

func says(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }

// DeniedBy returns the name of the admission webhook that refused a request, or "".
// The code, the reason and the causes of such an answer are the webhook's own choice.
func DeniedBy(err error) string { return capture(deniedByWebhook, err) }

// UnansweredBy returns the name of the admission webhook that the server could not call, or "".
func UnansweredBy(err error) string {
	if DeniedBy(err) != "" {
		return "" // the text of a denial may quote anything
	}
	return capture(failedWebhookCall, err)
}

// IsOverQuota reports whether a ResourceQuota refused a request.
func IsOverQuota(err error) bool { return apierrors.IsForbidden(err) && says(err, "exceeded quota") }

// QuotaFigures returns what is used of the quota that refused a request, and its limits, each by the
// name of the resource. They cover only the resources that were exceeded. For any other error both are nil.
func QuotaFigures(err error) (used, limits map[string]string) {
	if !IsOverQuota(err) {
		return nil, nil
	}
	match := quotaFigures.FindStringSubmatch(err.Error())
	if match == nil {
		return nil, nil
	}
	return parseFigures(match[1]), parseFigures(match[2])
}

func parseFigures(text string) map[string]string {
	all := map[string]string{}
	for pair := range strings.SplitSeq(text, ",") {
		name, amount, _ := strings.Cut(pair, "=")
		all[name] = amount
	}
	return all
}

// WhyPodIsRefused cuts a message about a refused Pod down to the part that is the same at each
// try. It leaves out the Pod's name and a quota's figures.
func WhyPodIsRefused(message string) string { return podNameOrFigures.ReplaceAllString(message, "") }
