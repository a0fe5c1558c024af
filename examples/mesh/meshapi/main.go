// Command meshapi serves the mesh example's external API. It has no
// authentication, so it listens on 127.0.0.1 alone.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/reconcilekit/reconcilekit/examples/mesh/remote"
)

func main() {
	port := flag.Int("port", 0, "the port to listen on; 0 picks a free one")
	flag.Parse()
	listener, err := listen(*port)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s\n", listener.Addr())
	server := &http.Server{Handler: remote.NewServer(), ReadTimeout: time.Minute}
	log.Fatal(server.Serve(listener))
}

func listen(port int) (net.Listener, error) {
	return net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
}
