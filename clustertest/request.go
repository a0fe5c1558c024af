package clustertest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Request describes one call to the API server.
type Request struct {
	// Verb is get, list, watch, create, update, patch, apply, delete or
	// deletecollection. It is discover for a path that names no resource.
	Verb string

	// Group is empty for the core group. Resource is the plural, as in RBAC.
	Group, Resource, Subresource string

	// Namespace is empty for a cluster-scoped object, a Namespace included.
	// Name is empty for a collection, and for a create with generateName.
	Namespace, Name string

	// DryRun says that the server was asked to store nothing.
	DryRun bool

	// Code is the HTTP status of the reply, or 0 if there is none, or none yet.
	Code int
}

// IsWrite reports whether the request asks to change the cluster, whatever came
// of it. A dry run does not.
func (r Request) IsWrite() bool {
	switch r.Verb {
	case "create", "update", "patch", "apply", "delete", "deletecollection":
		return !r.DryRun
	}
	return false
}

// String gives a form such as "apply deployments.apps/status shop/web (200)".
func (r Request) String() string {
	resource := r.Resource
	if r.Group != "" {
		resource += "." + r.Group
	}
	s := strings.TrimSpace(r.Verb + " " + path.Join(resource, r.Subresource))
	switch {
	case r.Name != "":
		s += " " + path.Join(r.Namespace, r.Name)
	case r.Namespace != "":
		s += " in " + r.Namespace
	}
	if r.DryRun {
		s += " (dry run)"
	}
	if r.Code != 0 {
		s += fmt.Sprintf(" (%d)", r.Code)
	}
	return s
}

func describe(req *http.Request) Request {
	r, ok := parsePath(req.URL.Path)
	if !ok {
		return Request{Verb: "discover"}
	}
	query := req.URL.Query()
	r.DryRun = query.Has("dryRun")

	switch req.Method {
	case http.MethodPost:
		r.Verb = "create"
		var obj metav1.PartialObjectMetadata
		if r.Name == "" && peek(req, &obj) {
			r.Name = obj.Name
		}
	case http.MethodPut:
		r.Verb = "update"
	case http.MethodPatch:
		r.Verb = "patch"
		if strings.HasPrefix(req.Header.Get("Content-Type"), "application/apply-patch") {
			r.Verb = "apply"
		}
	case http.MethodDelete:
		r.Verb = "delete"
		if r.Name == "" {
			r.Verb = "deletecollection"
		}
		// A delete carries its options in the body.
		var opts metav1.DeleteOptions
		if peek(req, &opts) && len(opts.DryRun) > 0 {
			r.DryRun = true
		}
	default:
		switch watch := query.Get("watch"); {
		case watch == "true" || watch == "1":
			r.Verb = "watch"
		case r.Name == "":
			r.Verb = "list"
		default:
			r.Verb = "get"
		}
	}
	return r
}

// parsePath reads /api/VERSION/... and /apis/GROUP/VERSION/..., and reports
// whether the path names a resource.
func parsePath(urlPath string) (r Request, ok bool) {
	parts := strings.Split(strings.Trim(urlPath, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		parts = parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		r.Group, parts = parts[1], parts[3:]
	default:
		return r, false
	}
	// namespaces/NAME/status and namespaces/NAME/finalize belong to the Namespace itself.
	if len(parts) > 2 && parts[0] == "namespaces" && parts[2] != "status" && parts[2] != "finalize" {
		r.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	r.Resource, r.Name, r.Subresource = parts[0], parts[1], parts[2]
	return r, true
}

// peek decodes a copy of the request's JSON or protobuf body, and reports whether it could.
func peek(req *http.Request, into interface{ Unmarshal([]byte) error }) bool {
	if req.GetBody == nil {
		return false
	}
	body, err := req.GetBody()
	if err != nil {
		return false
	}
	defer func() { _ = body.Close() }()
	data, err := io.ReadAll(body)
	return err == nil && decode(data, into)
}

func decode(data []byte, into interface{ Unmarshal([]byte) error }) bool {
	if data, isProtobuf := bytes.CutPrefix(data, []byte("k8s\x00")); isProtobuf {
		var envelope runtime.Unknown
		return envelope.Unmarshal(data) == nil && into.Unmarshal(envelope.Raw) == nil
	}
	return json.Unmarshal(data, into) == nil
}
