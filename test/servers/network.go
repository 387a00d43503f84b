//go:build machines

package servers

import (
	"crypto/tls"
	"io"
	"net"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
)

// network runs a function so that the sockets and processes it makes are on one network.
type network func(func() error) error

// shared is the test's own network.
var shared, _ = onThread()

// onThread runs functions on a thread that nothing else uses, until it is ended. A
// server is killed when the thread that started it ends, so any other won't do.
func onThread() (on network, end func()) {
	calls := make(chan func())
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		for call := range calls {
			call()
		}
	}()
	return func(f func() error) error {
		result := make(chan error)
		calls <- func() { result <- f() }
		return <-result
	}, func() { close(calls) }
}

// isolated makes a network that has only a loopback. It needs root.
func isolated(t testing.TB) network {
	t.Helper()
	inside, end := onThread()
	t.Cleanup(end)
	Check(t, inside(func() error { return syscall.Unshare(syscall.CLONE_NEWNET) }))
	Check(t, inside(func() error { return netlink.LinkSetUp(Must(netlink.LinkByName("lo"))) }))
	return inside
}

// proxyTLS serves an address with TLS, and passes each connection on in the clear to
// the same address on another network.
func proxyTLS(t testing.TB, address string, config *tls.Config, to network) {
	listener := Must(tls.Listen("tcp", address, config))
	var serving sync.WaitGroup
	t.Cleanup(func() {
		Check(t, listener.Close())
		serving.Wait()
	})
	serving.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			var server net.Conn
			if to(func() (err error) { server, err = net.Dial("tcp", address); return err }) != nil {
				_ = client.Close()
				continue
			}
			for _, pair := range [][2]net.Conn{{client, server}, {server, client}} {
				serving.Go(func() {
					_, _ = io.Copy(pair[0], pair[1])
					_ = pair[0].Close()
				})
			}
		}
	})
}
