//go:build !linux

package host

import (
	"fmt"
	"net"
	"syscall"
)

func bindTo(link string) func(string, string, syscall.RawConn) error {
	return func(string, string, syscall.RawConn) error {
		return fmt.Errorf("dialling through the link %s needs Linux", link)
	}
}

func ackPromptly(net.Conn) {}
