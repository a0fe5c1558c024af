package body

import "k8s.io/apimachinery/pkg/runtime/schema"

// MakeSendable removes from content what an apply cannot or should not carry. It comes after
// the digest, so a new rule here leaves every stored digest as it is.
func MakeSendable(content map[string]any, gk schema.GroupKind) {
	DropShadowedEnv(content, gk)
}
