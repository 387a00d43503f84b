//go:build machines

package local_test

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netns"

	"skein/internal/cluster"
	"skein/internal/provider/local"
	"skein/test/rig"
)

// greeting returns the first line that a server sends to a machine, or why not.
func (l *lab) greeting(name, address string, port int) string {
	l.t.Helper()
	return l.exec(name, fmt.Sprintf("timeout 20 bash -c 'head -1 </dev/tcp/%s/%d' 2>&1 || true", address, port))
}

// tellAddress answers each connection with the address that it came from.
func tellAddress(t *testing.T, listener net.Listener) int {
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			fmt.Fprintln(conn, conn.RemoteAddr().(*net.TCPAddr).IP)
			conn.Close()
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

func TestHomesReachEachOther(t *testing.T) {
	r, l := rig.New(t), newLab(t)
	other, one := r.Bare(t, "other"), l.ensure("one")
	if got := l.greeting("one", other.Address, 22); !strings.HasPrefix(got, "SSH-2.0") {
		t.Errorf("a machine on another bridge answered %q", got)
	}
	listener, err := net.Listen("tcp", r.HostAddress()+":0")
	must(t, err)
	equal(t, "address that the rig's server saw", l.greeting("one", r.HostAddress(), tellAddress(t, listener)), one.Address)
}

func TestSubnetsAcrossAReboot(t *testing.T) {
	if !onPrivateComputer(t) {
		return
	}
	shell(t, "ip link set lo up; ip route add 10.77.1.0/25 dev lo")
	first := newLab(t)
	first.Reserved = []netip.Prefix{netip.MustParsePrefix("10.77.2.0/24")}
	one := first.ensure("one")
	equal(t, "address beyond the routed and reserved ranges", one.Address, "10.77.3.3")
	first.exec("one", "echo kept >/root/file")
	if _, err := first.open().Delete(t.Context(), first.list()[0]); err == nil {
		t.Fatal("the network was deleted from under a machine")
	}

	rig.Stop(t, first.Home, "one")
	shell(t, "ip link del "+one.Access.Link)
	must(t, errors.Join(syscall.Unmount(local.RouterPath, syscall.MNT_DETACH), os.RemoveAll(filepath.Dir(local.RouterPath))))
	equal(t, "listing after the reboot", first.powers(), "network=partial one=stopped")

	second := newLab(t)
	second.Reserved = first.Reserved
	equal(t, "address of a network made meanwhile", second.ensure(local.Network).Address, "10.77.4.2")
	_, err := newLab(t).set(local.Settings{Subnet: netip.MustParsePrefix("10.77.3.0/28")}).open().Ensure(t.Context(), spec(local.Network))
	needsUser(t, err, "overlaps 10.77.3.0/24")

	first.ensure(local.Network)
	equal(t, "listing after mending", first.powers(), "network=running one=stopped")
	must(t, first.open().Restart(t.Context(), one))
	equal(t, "resource", first.list()[1], one)
	equal(t, "file", first.exec("one", "cat /root/file"), "kept")

	first.destroy()
	second.destroy()
	equal(t, "files", shell(t, "find /run /var/lib -mindepth 1"), "/run/skein-local.lock")
}

func TestAFullSubnet(t *testing.T) {
	if !onPrivateComputer(t) {
		return
	}
	l := newLab(t).set(local.Settings{Subnet: netip.MustParsePrefix("10.77.9.0/28")})
	p, failures := l.open(), make(chan error)
	for i := range 13 {
		go func() { _, err := p.Ensure(t.Context(), spec(fmt.Sprint("m", i))); failures <- err }()
	}
	var all error
	for range 13 {
		all = errors.Join(all, <-failures)
	}
	running := map[string]bool{}
	for _, r := range l.list()[1:] {
		if r.Power == cluster.Running {
			running[r.Address] = true
		}
	}
	if len(running) != 12 || !errors.Is(all, cluster.ErrNoCapacity) {
		t.Errorf("13 machines at once got the addresses %v and the errors %v", running, all)
	}
}

// A third namespace, which has no route to the machines, plays the internet.
func TestOutbound(t *testing.T) {
	if !onPrivateComputer(t) {
		return
	}
	shell(t, `echo 0 >/proc/sys/net/ipv4/ip_forward
ip netns add world
ip link add wan type veth peer name wan netns world
ip addr add 198.51.100.2/24 dev wan; ip link set wan up
ip -n world addr add 198.51.100.1/24 dev wan; ip -n world link set wan up
printf 'nameserver 127.0.0.53\nnameserver 198.51.100.1\n' >/run/resolv.conf
[ ! -L /etc/resolv.conf ] || { mkdir -p "$(dirname "$(readlink -m /etc/resolv.conf)")"; touch /etc/resolv.conf; }
mount --bind /run/resolv.conf /etc/resolv.conf`)
	port := tellAddress(t, listenIn(t, "/run/netns/world", "198.51.100.1:0"))
	const computer = "cat /proc/sys/net/ipv4/ip_forward; nft list ruleset | grep -E 'sk[0-9a-f]{12}' || true"
	shut := func(l *lab) {
		t.Helper()
		if got := l.greeting("one", "198.51.100.1", port); !strings.Contains(got, "Network is unreachable") {
			t.Fatalf("without outbound access, a machine got %q", got)
		}
	}
	open := func(l *lab) {
		t.Helper()
		equal(t, "address that the world saw", l.greeting("one", "198.51.100.1", port), "198.51.100.2")
		equal(t, "nameservers", l.exec("one", "cat /etc/resolv.conf"), "nameserver 198.51.100.1")
	}

	a, b := newLab(t).set(local.Settings{Outbound: true}), newLab(t)
	a.ensure("one")
	neighbour := b.ensure("one")
	open(a)
	shut(b)
	if got := a.greeting("one", neighbour.Address, 22); !strings.HasPrefix(got, "SSH-2.0") {
		t.Errorf("a machine on another bridge answered %q", got)
	}

	equal(t, "listing once the setting changes", b.set(local.Settings{Outbound: true}).powers(), "network=partial one=running")
	b.ensure(local.Network)
	a.destroy()
	open(b)
	b.set(local.Settings{}).ensure(local.Network)
	shut(b)
	equal(t, "the computer's forwarding and rules", shell(t, computer), "0")
	equal(t, "the router's rules", shell(t, "nsenter --net="+local.RouterPath+" ip rule | grep -c iif || true"), "0")
}

func listenIn(t *testing.T, namespace, address string) net.Listener {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, err1 := netns.Get()
	other, err2 := netns.GetFromPath(namespace)
	must(t, errors.Join(err1, err2, netns.Set(other)))
	listener, err := net.Listen("tcp", address)
	must(t, errors.Join(err, netns.Set(own), own.Close(), other.Close()))
	return listener
}
