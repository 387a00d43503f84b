package host

import (
	"fmt"
	"net"
	"syscall"
)

func bindTo(link string) func(string, string, syscall.RawConn) error {
	return func(_, _ string, socket syscall.RawConn) error {
		var err error
		if err := socket.Control(func(fd uintptr) { err = syscall.BindToDevice(int(fd), link) }); err != nil {
			return err
		}
		if err != nil {
			return fmt.Errorf("use the link %s: %w", link, err)
		}
		return nil
	}
}

// ackPromptly turns off delayed acknowledgements, which Linux turns back on after
// any read. Until its first session sshd holds each small packet until the last
// is acknowledged, so every delay would cost a login or a tunnel 40 ms.
func ackPromptly(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if socket, err := tcp.SyscallConn(); err == nil {
			_ = socket.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) })
		}
	}
}
