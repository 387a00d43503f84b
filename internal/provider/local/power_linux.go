package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"skein/internal/cluster"
	"skein/internal/host"
)

const (
	// container is every machine's name at runc, which has a state folder for each.
	container   = "machine"
	pidFile     = "pid"
	consoleFile = "console.log"
	bootTimeout = 2 * time.Minute
)

// powerOn boots the machine unless it runs, and waits for sshd.
func (m Machine) powerOn(ctx context.Context, held *os.File, record machineRecord) error {
	if !m.running() {
		if err := m.powerOff(ctx); err != nil {
			return err
		}
		if err := m.boot(held, record); err != nil {
			return err
		}
	}
	if err := m.awaitSSH(ctx, record.Address); err != nil {
		return err
	}
	return touch(m.path(wholeMark))
}

// powerOff leaves nothing of the machine but its folder. It trusts none of
// runc's state, which a kill or a reboot may have left wrong.
func (m Machine) powerOff(ctx context.Context) error {
	// The ID goes first: if this call is killed, a machine that is cut off or dying
	// must not pass for a running one.
	if err := remove(m.path(pidFile)); err != nil {
		return err
	}
	if a, ok := m.address(); ok {
		if err := ignoreMissing(withRouter(func(r router) error { return deleteLink(r.Handle, m.port(a)) })); err != nil {
			return err
		}
	}
	if err := m.cgroup().destroy(ctx); err != nil {
		return err
	}
	return os.RemoveAll(m.path("runc"))
}

// port names the router's end of the machine's veth pair.
func (m Machine) port(a netip.Addr) string {
	return fmt.Sprintf("m%s%x", Tag(m.network.clusterID), a.AsSlice())
}

// boot makes the machine's mounts and network in namespaces that only its
// processes hold, so the kernel clears them away when those end.
func (m Machine) boot(held *os.File, record machineRecord) error {
	settings, err := m.network.settings()
	if err != nil {
		return err
	}
	return withRouter(func(r router) error {
		return onOwnThread(func() error {
			if err := m.mountDisk(record.Layers); err != nil {
				return err
			}
			if err := m.joinNetwork(r, settings, record.Address); err != nil {
				return err
			}
			return m.runInit(held, record)
		})
	})
}

func (m Machine) mountDisk(layers []string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("make a mount namespace: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make mounts private: %w", err)
	}
	// The thread now has its own working folder. Short, relative names keep commas
	// and colons in the user's paths out of the mount options.
	if err := unix.Chdir(m.path()); err != nil {
		return err
	}
	var lower []string
	for i, layer := range layers {
		if there, _ := exists(layer); !there {
			return cluster.NeedsUser(fmt.Errorf("the machine's image %s is gone", layer), "put it back in the cache, or replace the machine")
		}
		lower = append(lower, "layer"+strconv.Itoa(i))
		if err := errors.Join(remove(lower[i]), os.Symlink(layer, lower[i])); err != nil {
			return err
		}
	}
	// Without these three features, an upper layer can serve others as a lower one.
	options := "index=off,metacopy=off,redirect_dir=off,upperdir=" + upperDir + ",workdir=" + workDir + ",lowerdir=" + strings.Join(lower, ":")
	if err := unix.Mount("overlay", rootDir, "overlay", 0, options); err != nil {
		return cluster.NeedsUser(fmt.Errorf("mount an overlay in %s: %w", m.path(), err), "keep SKEIN_HOME on ext4, XFS or Btrfs, with space to spare")
	}
	return nil
}

func (m Machine) joinNetwork(r router, s Settings, a netip.Addr) error {
	if err := unshareNetwork(); err != nil {
		return err
	}
	link, err := r.wire(linkAttrs("eth0", s.MTU, macOf(a)), m.port(a), m.network.bridge())
	if err != nil {
		return err
	}
	if err := raise(here, link, a, s.Subnet); err != nil {
		return err
	}
	return netlink.RouteAdd(&netlink.Route{Gw: routerAddress(s.Subnet).AsSlice()})
}

// runInit lets runc finish even if skein is interrupted, which takes a moment.
func (m Machine) runInit(held *os.File, record machineRecord) error {
	// runc inherits this thread's network namespace, and is told to use its own.
	config, err := json.Marshal(m.runtimeSpec(record, "/proc/self/ns/net"))
	if err != nil {
		return err
	}
	if err := os.WriteFile(m.path("config.json"), config, 0o600); err != nil {
		return err
	}
	console, err := os.Create(m.path(consoleFile))
	if err != nil {
		return err
	}
	defer console.Close()
	cmd := exec.Command("runc", "--root", m.path("runc"), "run", "--detach", "--pid-file", m.path(pidFile), container)
	cmd.Dir, cmd.Stdout, cmd.Stderr = m.path(), console, console
	// NOTIFY_SOCKET and LISTEN_FDS, where systemd runs skein, are not for runc.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	cmd.ExtraFiles = []*os.File{held}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("runc: %w: %s", err, m.console())
	}
	return nil
}

func (m Machine) console() []byte {
	out, _ := os.ReadFile(m.path(consoleFile)) // It only adorns another error.
	return ending(out)
}

func (m Machine) awaitSSH(ctx context.Context, a netip.Addr) error {
	ctx, cancel := context.WithTimeoutCause(ctx, bootTimeout, fmt.Errorf("sshd has not answered in %v; see %s", bootTimeout, m.path(consoleFile)))
	defer cancel()
	return poll(ctx, func() (bool, error) {
		if !m.running() {
			return false, fmt.Errorf("the machine stopped while booting: %s", m.console())
		}
		// sshd writes this file once it listens, on whichever port.
		if listens, _ := exists("/proc/" + m.pid() + "/root/run/sshd.pid"); !listens {
			return false, nil
		}
		// A refusal from the discard port proves the network at no cost to sshd.
		attempt, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
		defer cancel()
		conn, err := host.DialLink(attempt, m.network.link(), netip.AddrPortFrom(a, 9).String())
		if err == nil {
			return true, conn.Close()
		}
		return errors.Is(err, unix.ECONNREFUSED), nil
	})
}
