// Prints each address of a name, as Go's own resolver finds them.
package main

import (
	"context"
	"net"
	"os"
)

func main() {
	resolver := net.Resolver{PreferGo: true}
	addresses, err := resolver.LookupHost(context.Background(), os.Args[1])
	if err != nil {
		addresses = []string{err.Error()}
		defer os.Exit(1)
	}
	for _, address := range addresses {
		os.Stdout.WriteString(address + "\n")
	}
}
