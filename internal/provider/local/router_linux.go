package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// RouterPath is the network namespace that holds every bridge on this computer.
// It forwards between them and has no route out.
const RouterPath = runDir + "/router"

const (
	runDir = "/run/skein-local"
	// computerLock guards the router, the claims on subnets and outbound access.
	computerLock = runDir + ".lock"
)

func lockComputer(ctx context.Context) (*os.File, error) {
	if err := touch(computerLock); err != nil {
		return nil, err
	}
	return lock(ctx, computerLock)
}

// router is an open handle on the router's namespace.
type router struct {
	*netlink.Handle
	ns netns.NsHandle
}

func routerExists() bool {
	var fs unix.Statfs_t
	return unix.Statfs(RouterPath, &fs) == nil && fs.Type == unix.NSFS_MAGIC
}

// withRouter calls f if the router exists, and otherwise fails with
// fs.ErrNotExist.
func withRouter(f func(router) error) error {
	ns, err := netns.GetFromPath(RouterPath)
	if err != nil {
		return fmt.Errorf("open %s: %w", RouterPath, err)
	}
	defer ns.Close()
	var fs unix.Statfs_t
	if unix.Fstatfs(int(ns), &fs) != nil || fs.Type != unix.NSFS_MAGIC {
		return fmt.Errorf("open %s: %w", RouterPath, os.ErrNotExist)
	}
	var h *netlink.Handle
	err = onOwnThread(func() (err error) {
		h, err = netlink.NewHandleAt(ns, unix.NETLINK_ROUTE)
		return err
	})
	if err != nil {
		return err
	}
	defer h.Close()
	return f(router{h, ns})
}

// ensureRouter needs the computer's lock.
func ensureRouter() error {
	if routerExists() {
		return nil
	}
	if err := errors.Join(os.MkdirAll(runDir, 0o700), touch(RouterPath)); err != nil {
		return err
	}
	return onOwnThread(func() error {
		if err := unshareNetwork(); err != nil {
			return err
		}
		return errors.Join(
			// A machine that dials the outside hears at once that there is none.
			setNet("ipv4/icmp_ratelimit", "0"),
			setNet("ipv4/conf/all/send_redirects", "0"),
			setNet("ipv4/conf/default/send_redirects", "0"),
			ignoreMissing(setNet("ipv6/conf/default/disable_ipv6", "1")),
			ignoreMissing(setNet("bridge/bridge-nf-call-iptables", "0")),
			unix.Mount("/proc/thread-self/ns/net", RouterPath, "", unix.MS_BIND, ""),
		)
	})
}

// unshareNetwork gives the calling thread a new network namespace, which forwards.
func unshareNetwork() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("make a network namespace: %w", err)
	}
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return errors.Join(netlink.LinkSetUp(lo), setNet("ipv4/ip_forward", "1"))
}

// deleteIdleRouter needs the computer's lock.
func deleteIdleRouter() error {
	idle := true
	err := withRouter(func(r router) error {
		links, err := whole(r.LinkList)
		for _, link := range links {
			idle = idle && link.Type() != "bridge"
		}
		return err
	})
	if err := ignoreMissing(err); err != nil || !idle {
		return err
	}
	if routerExists() {
		if err := unix.Unmount(RouterPath, unix.MNT_DETACH); err != nil {
			return fmt.Errorf("unmount %s: %w", RouterPath, err)
		}
	}
	defer prune(runDir)
	return remove(RouterPath)
}

// whole repeats a listing that a change interrupted.
func whole[T any](list func() ([]T, error)) ([]T, error) {
	for {
		if items, err := list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			return items, err
		}
	}
}

// here acts on the calling thread's network namespace.
var here = new(netlink.Handle)

// findLink returns nil if there is no such link.
func findLink(h *netlink.Handle, name string) (netlink.Link, error) {
	link, err := h.LinkByName(name)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil, nil
	}
	return link, err
}

func ensureLink(h *netlink.Handle, want netlink.Link) (netlink.Link, error) {
	name := want.Attrs().Name
	if link, err := findLink(h, name); link != nil || err != nil {
		return link, err
	}
	if err := h.LinkAdd(want); err != nil {
		return nil, fmt.Errorf("add the link %s: %w", name, err)
	}
	return h.LinkByName(name)
}

func deleteLink(h *netlink.Handle, name string) error {
	link, err := findLink(h, name)
	if link != nil {
		err = h.LinkDel(link)
	}
	// A veth also goes by itself, some time after its peer's namespace.
	if err != nil && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("delete the link %s: %w", name, err)
	}
	return nil
}

func linkAttrs(name string, mtu int, mac net.HardwareAddr) netlink.LinkAttrs {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.HardwareAddr = name, mtu, mac
	return attrs
}

// raise gives a link its address and brings it up.
func raise(h *netlink.Handle, link netlink.Link, a netip.Addr, subnet netip.Prefix) error {
	err := h.AddrReplace(link, &netlink.Addr{IPNet: &net.IPNet{IP: a.AsSlice(), Mask: net.CIDRMask(subnet.Bits(), 32)}})
	if err == nil {
		err = h.LinkSetUp(link)
	}
	if err != nil {
		return fmt.Errorf("bring up %s as %s: %w", link.Attrs().Name, a, err)
	}
	return nil
}

// plug makes a link in the router a port of a bridge.
func (r router) plug(name, bridgeName string) error {
	bridge, err := r.LinkByName(bridgeName)
	if err != nil {
		return fmt.Errorf("find the bridge %s: %w", bridgeName, err)
	}
	port, err := r.LinkByName(name)
	if err != nil {
		return fmt.Errorf("find the link %s: %w", name, err)
	}
	return errors.Join(r.LinkSetMaster(port, bridge), r.LinkSetUp(port))
}

// wire joins the calling thread's namespace to a bridge by a veth pair, and
// returns the near end, which may still be down.
func (r router) wire(near netlink.LinkAttrs, far, bridge string) (netlink.Link, error) {
	link, err := ensureLink(here, &netlink.Veth{LinkAttrs: near, PeerName: far, PeerNamespace: netlink.NsFd(r.ns), PeerTxQLen: -1})
	if err != nil {
		return nil, err
	}
	return link, r.plug(far, bridge)
}
