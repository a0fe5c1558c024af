package keys

import (
	"crypto/sha256"
	"encoding/base64"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file is about the value of [Applied]. Package apply follows the digest with a signature,
// since an object that has no ownerRef and is in no set has nothing else to show whose it is.

const beforeSignature = "@"

// Signed returns the value for a child that is applied for owner. Like a marker, it names
// the child too, so that a copy counts for nothing, and no UID, so that it survives a restore.
func Signed(digest string, child, owner report.Ref) string {
	sum := sha256.Sum256([]byte(Path(child) + "/" + Path(owner)))
	return digest + beforeSignature + base64.RawURLEncoding.EncodeToString(sum[:12])
}

// IsSignedFor reports whether live was applied for owner.
func IsSignedFor(child report.Ref, live client.Object, owner report.Ref) bool {
	value := object.Annotation(live, Applied)
	return strings.Contains(value, beforeSignature) && value == Signed(DigestOf(live), child, owner)
}

// DigestOf returns the digest of what was last applied to live, without a signature.
func DigestOf(live client.Object) string {
	digest, _, _ := strings.Cut(object.Annotation(live, Applied), beforeSignature)
	return digest
}
