// Command gnmi_cache runs OpenConfig's own cache and Subscribe server on loopback, for the target "edge".
// It prints its port, and takes notifications from standard input, one a line, in protobuf's text format.
//
// The project's gnmi_collector has the same parts, but in v0.14.1 it never adds its targets to its cache.
package main

import (
	"bufio"
	"fmt"
	"log"
	"net"
	"os"

	"github.com/openconfig/gnmi/cache"
	"github.com/openconfig/gnmi/proto/gnmi"
	"github.com/openconfig/gnmi/subscribe"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/encoding/prototext"
)

func must[T any](result T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return result
}

func main() {
	leaves := cache.New([]string{"edge"})
	subscriptions := must(subscribe.NewServer(leaves))
	leaves.SetClient(subscriptions.Update)
	server := grpc.NewServer(grpc.Creds(must(credentials.NewServerTLSFromFile(os.Args[1], os.Args[2]))))
	gnmi.RegisterGNMIServer(server, subscriptions)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go server.Serve(listener)
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)

	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		notification := &gnmi.Notification{}
		if err := prototext.Unmarshal(lines.Bytes(), notification); err != nil {
			log.Fatal(err)
		}
		if err := leaves.GnmiUpdate(notification); err != nil {
			log.Print(err)
		}
	}
}
