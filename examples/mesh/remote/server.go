// Package remote is the external API that the mesh operator mirrors its
// resources in: a small server that keeps JSON in memory, and its client.
//
// The paths are /meshes/MESH, /meshes/MESH/nodes/NAME and
// /meshes/MESH/services/NAME. GET / returns every object, by path.
package remote

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
)

type store struct {
	mu      sync.Mutex
	objects map[string]json.RawMessage
}

// NewServer returns an API that holds nothing yet.
func NewServer() http.Handler {
	s := &store{objects: map[string]json.RawMessage{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.list)
	for _, path := range []string{"/meshes/{mesh}", "/meshes/{mesh}/nodes/{name}", "/meshes/{mesh}/services/{name}"} {
		mux.HandleFunc("PUT "+path, s.put)
		mux.HandleFunc("DELETE "+path, s.delete)
	}
	return mux
}

func (s *store) list(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(s.objects) // fails only if the client has left
}

func (s *store) put(w http.ResponseWriter, r *http.Request) {
	var body json.RawMessage
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&body); err != nil {
		http.Error(w, "the body is not JSON: "+err.Error(), http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.PathValue("name") != "" && s.objects["/meshes/"+r.PathValue("mesh")] == nil {
		http.Error(w, "its mesh does not exist", http.StatusNotFound)
		return
	}
	s.objects[r.URL.Path] = body
}

func (s *store) delete(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.objects[r.URL.Path] == nil {
		http.Error(w, "it does not exist", http.StatusNotFound)
		return
	}
	for path := range s.objects {
		if strings.HasPrefix(path, r.URL.Path+"/") {
			http.Error(w, "the mesh is not empty", http.StatusConflict)
			return
		}
	}
	delete(s.objects, r.URL.Path)
}
