package host

import (
	"fmt"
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
