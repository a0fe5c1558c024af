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

// Signed returns the value for a child that is applied for owner. It names the owner without a UID, so that
// it survives a restore. It has a hash of the child's name too, so that a copy counts for nothing.
func Signed(digest string, child, owner report.Ref) string {
	sum := sha256.Sum256([]byte(Path(child)))
	return digest + beforeSignature + base64.RawURLEncoding.EncodeToString(sum[:12]) + "/" + Path(owner)
}

// SignedFor returns the owner for which live was applied, or false if it has no signature of its own.
func SignedFor(child report.Ref, live client.Object) (report.Ref, bool) {
	value := object.Annotation(live, Applied)
	parts := strings.Split(value, "/")
	if len(parts) != 5 {
		return report.Ref{}, false
	}
	owner := report.Ref{Group: parts[1], Kind: parts[2], Namespace: parts[3], Name: parts[4]}
	return owner, value == Signed(DigestOf(live), child, owner)
}

// MadeFor says why an object that is signed for a living owner is not taken, and how to hand it over.
func MadeFor(owner report.Ref) string {
	return "it was made for " + owner.String() + "; once that no longer wants it, remove its annotation " + Applied
}

// DigestOf returns the digest of what was last applied to live, without a signature.
func DigestOf(live client.Object) string {
	digest, _, _ := strings.Cut(object.Annotation(live, Applied), beforeSignature)
	return digest
}
