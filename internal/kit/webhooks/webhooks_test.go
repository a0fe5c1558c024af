package webhooks

import (
	"errors"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/reconcilekit/reconcilekit/internal/progress"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestAConfigurationIsDeadOnceItsWebhookHasNotAnsweredForTheTimeout(t *testing.T) {
	const hook = "check.example.com"
	unanswered := func(name string) error {
		return apierrors.NewInternalError(errors.New(`failed calling webhook "` + name + `": connection refused`))
	}
	configuration := &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "own"},
		Webhooks:   []admissionv1.ValidatingWebhook{{Name: hook, ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{}}}},
	}
	members := []client.Object{&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, configuration}
	c, longAgo := fake.NewClientBuilder().WithObjects(configuration).Build(), metav1.Unix(1, 0)
	for name, tc := range map[string]struct {
		since       metav1.Time
		failure     error
		dead, noted int
	}{
		"for the first time": {metav1.Time{}, unanswered(hook), 0, 1},
		"for long":           {longAgo, unanswered(hook), 1, 1},
		"it answers again":   {longAgo, nil, 0, 0},
		"somebody else's":    {longAgo, unanswered("other.example.com"), 0, 0},
	} {
		p := &progress.Progress{Unanswered: map[string]metav1.Time{hook: tc.since}}
		dead, err := Teardown{Client: c, Progress: p, Timeout: time.Hour}.Dead(t.Context(), members, report.Entries{{Err: tc.failure}})
		if err != nil || len(dead) != tc.dead || len(p.Unanswered) != tc.noted {
			t.Errorf("%s: got %d dead and the notes %v, %v", name, len(dead), p.Unanswered, err)
		} else if tc.dead > 0 && (dead[0] != configuration || p.Unanswered[hook] != longAgo) {
			t.Errorf("%s: got %s, unanswered since %v", name, dead[0].GetName(), p.Unanswered[hook])
		}
	}
}
