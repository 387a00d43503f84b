package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"skein/internal/cluster"
)

// claimsDir has a symbolic link to the folder of every network on this computer,
// so that after a reboot no home takes the subnet of another.
const claimsDir = "/var/lib/skein-local"

// network is one provider's bridge. Its record is its Settings, with the subnet
// filled in.
type network struct{ home, clusterID, provider string }

func (n network) dir() string         { return filepath.Join(Dir(n.home, n.clusterID), n.provider) }
func (n network) machinesDir() string { return filepath.Join(n.dir(), "machines") }
func (n network) resolvConf() string  { return filepath.Join(n.dir(), "resolv.conf") }
func (n network) mark() string        { return filepath.Join(n.dir(), wholeMark) }
func (n network) claim() string       { return filepath.Join(claimsDir, n.id()) }

// Links' names are at most 15 bytes. link is this computer's end of the veth
// pair, and uplink the router's.
func (n network) id() string     { return Tag(n.clusterID) + digest(n.clusterID, n.provider)[:6] }
func (n network) link() string   { return "sk" + n.id() }
func (n network) uplink() string { return "up" + n.id() }
func (n network) bridge() string { return "br" + n.id() }

func (n network) machines() ([]Machine, error) {
	list, err := names(n.machinesDir())
	var machines []Machine
	for _, name := range list {
		machines = append(machines, Machine{n, name})
	}
	return machines, err
}

// begun reports whether anything of the network exists, if only the cluster's
// empty folder.
func (n network) begun() (bool, error) {
	providers, err := os.ReadDir(Dir(n.home, n.clusterID))
	own := func(e os.DirEntry) bool { return e.Name() == n.provider }
	return err == nil && (len(providers) == 0 || slices.ContainsFunc(providers, own)), ignoreMissing(err)
}

func (n network) settings() (Settings, error) {
	settings, ok, err := readRecord[Settings](n.dir())
	if !ok && err == nil {
		err = fmt.Errorf("the network is %w", cluster.ErrNotFound)
	}
	return settings, err
}

// resource has this computer's address on the network.
func (n network) resource(wanted Settings) (cluster.Resource, error) {
	power, err := n.power(wanted)
	r := cluster.Resource{Kind: cluster.SharedResource, Name: Network, ID: Network, Power: power}
	if made, err := n.settings(); err == nil {
		r.Address = hostAddress(made.Subnet).String()
	}
	return r, err
}

// power is Running if the network is whole and as wanted.
func (n network) power(wanted Settings) (cluster.Power, error) {
	made, ok, err1 := readRecord[Settings](n.dir())
	marked, err2 := exists(n.mark())
	link, err3 := findLink(here, n.link())
	if ok && marked && link != nil && link.Attrs().Flags&net.FlagUp != 0 && routerExists() && made.Outbound == wanted.Outbound {
		return cluster.Running, nil
	}
	return cluster.Partial, errors.Join(err1, err2, err3)
}

func (n network) ensure(ctx context.Context, wanted Settings, reserved []netip.Prefix) error {
	if power, err := n.power(wanted); power == cluster.Running || err != nil {
		return err
	}
	held, err := lockComputer(ctx)
	if err != nil {
		return err
	}
	defer held.Close()
	if power, err := n.power(wanted); power == cluster.Running || err != nil {
		return err
	}
	made, ok, err := readRecord[Settings](n.dir())
	if err != nil {
		return err
	}
	if ok {
		wanted.Subnet, wanted.MTU = made.Subnet, made.MTU
	}
	if wanted.Subnet, err = n.chooseSubnet(wanted.Subnet, reserved); err != nil {
		return err
	}
	// The folder comes first and goes last, since it is what List sees.
	if err := errors.Join(os.MkdirAll(n.machinesDir(), 0o700), remove(n.mark())); err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(claimsDir, 0o700), remove(n.claim()), os.Symlink(n.dir(), n.claim()), writeRecord(n.dir(), wanted)); err != nil {
		return err
	}
	if err := ensureRouter(); err != nil {
		return err
	}
	if err := withRouter(func(r router) error { return n.connect(r, wanted) }); err != nil {
		return err
	}
	nameservers := []netip.Addr{routerAddress(wanted.Subnet)} // It refuses at once.
	if wanted.Outbound {
		if nameservers, err = hostNameservers(); err == nil {
			err = n.openOutbound(ctx, held, wanted.Subnet)
		}
	} else {
		err = n.closeOutbound(ctx, held)
	}
	if err != nil {
		return err
	}
	var conf []byte
	for _, a := range nameservers {
		conf = fmt.Appendf(conf, "nameserver %s\n", a)
	}
	// Written in place, since machines have this very file mounted.
	if err := errors.Join(os.WriteFile(n.resolvConf(), conf, 0o644), os.Chmod(n.resolvConf(), 0o644)); err != nil {
		return err
	}
	return touch(n.mark())
}

func (n network) connect(r router, s Settings) error {
	bridge, err := ensureLink(r.Handle, &netlink.Bridge{LinkAttrs: linkAttrs(n.bridge(), s.MTU, macOf(routerAddress(s.Subnet)))})
	if err != nil {
		return err
	}
	if err := raise(r.Handle, bridge, routerAddress(s.Subnet), s.Subnet); err != nil {
		return err
	}
	link, err := r.wire(linkAttrs(n.link(), s.MTU, macOf(hostAddress(s.Subnet))), n.uplink(), n.bridge())
	if err != nil {
		return err
	}
	return errors.Join(
		setNet("ipv4/conf/"+n.link()+"/forwarding", "0"),
		// Machines on other bridges reach this address by way of the router.
		setNet("ipv4/conf/"+n.link()+"/rp_filter", "2"),
		// An ARP request that a booting machine misses should not cost a second.
		setNet("ipv4/neigh/"+n.link()+"/retrans_time_ms", "100"),
		setNet("ipv4/neigh/"+n.link()+"/mcast_solicit", "20"),
		ignoreMissing(setNet("ipv6/conf/"+n.link()+"/disable_ipv6", "1")),
		raise(here, link, hostAddress(s.Subnet), s.Subnet),
	)
}

// chooseSubnet checks the subnet, or finds a free one if it is the zero value.
func (n network) chooseSubnet(subnet netip.Prefix, reserved []netip.Prefix) (netip.Prefix, error) {
	routed, err1 := n.otherRoutes()
	claimed, err2 := n.otherClaims()
	if err := errors.Join(err1, err2); err != nil {
		return subnet, err
	}
	taken := slices.Concat(reserved, routed, claimed)
	if !subnet.IsValid() {
		if free, ok := freeSubnet(taken); ok {
			return free, nil
		}
		return subnet, cluster.NeedsUser(errors.New("this computer has no free subnet for local machines"), "set `subnet` on the provider")
	}
	if other, ok := overlap(subnet, taken); ok {
		return subnet, cluster.NeedsUser(fmt.Errorf("the subnet %s overlaps %s, which this computer or a cluster on it uses", subnet, other),
			"free that range, or give a new cluster another `subnet`")
	}
	return subnet, nil
}

func (n network) otherRoutes() ([]netip.Prefix, error) {
	own, err := findLink(here, n.link())
	if err != nil {
		return nil, err
	}
	routes, err := whole(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	})
	var routed []netip.Prefix
	for _, route := range routes {
		if route.Dst == nil || own != nil && route.LinkIndex == own.Attrs().Index {
			continue
		}
		// Anything wider than a /8 is a default route, whole or in parts.
		if to, err := netip.ParsePrefix(route.Dst.String()); err == nil && to.Bits() >= 8 {
			routed = append(routed, to)
		}
	}
	return routed, err
}

func (n network) otherClaims() ([]netip.Prefix, error) {
	ids, err := names(claimsDir)
	var claimed []netip.Prefix
	for _, id := range ids {
		// A home that was deleted or can't be read claims nothing.
		if made, ok, _ := readRecord[Settings](filepath.Join(claimsDir, id)); ok && id != n.id() {
			claimed = append(claimed, made.Subnet)
		}
	}
	return claimed, err
}

func (n network) delete(ctx context.Context) error {
	held, err := lockComputer(ctx)
	if err != nil {
		return err
	}
	defer held.Close()
	machines, err := n.machines()
	if err != nil {
		return err
	}
	if len(machines) > 0 {
		return fmt.Errorf("the machine %s still uses it", machines[0].name)
	}
	err = errors.Join(
		remove(n.mark()),
		n.closeOutbound(ctx, held),
		deleteLink(here, n.link()),
		ignoreMissing(withRouter(func(r router) error { return deleteLink(r.Handle, n.bridge()) })),
		deleteIdleRouter(),
	)
	if err != nil {
		return err
	}
	if err := remove(n.claim()); err != nil {
		return err
	}
	prune(claimsDir)
	defer prune(Dir(n.home, n.clusterID), Dir(n.home, ""))
	return os.RemoveAll(n.dir())
}
