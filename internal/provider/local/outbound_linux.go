package local

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"skein/internal/cluster"
)

// Like the kernel settings that they describe, these last until a reboot.
const (
	// outboundDir has a file for each network that may have outbound access.
	outboundDir = runDir + "/outbound"
	// forwardingMark says that it was skein that turned on IP forwarding.
	forwardingMark = runDir + "/forwarding"
)

// afterMain ranks a routing rule below the main table, which keeps traffic
// between bridges inside the router.
const afterMain = 40000

// openOutbound routes the bridge's other traffic to this computer, which
// masquerades it. held is the computer's lock.
func (n network) openOutbound(ctx context.Context, held *os.File, subnet netip.Prefix) error {
	if err := errors.Join(os.MkdirAll(outboundDir, 0o700), touch(filepath.Join(outboundDir, n.id()))); err != nil {
		return err
	}
	// The forward chain keeps the computer's neighbours from dialling machines.
	err := n.replaceTable(ctx, held, fmt.Sprintf(`table ip %[1]s {
	chain postrouting {
		type nat hook postrouting priority 100
		ip saddr %[2]s oifname != "%[1]s" masquerade
	}
	chain forward {
		type filter hook forward priority 0
		oifname "%[1]s" ct state new drop
	}
}
`, n.link(), subnet))
	if err != nil {
		return err
	}
	if err := n.passFirewall(ctx, held, true); err != nil {
		return err
	}
	forwarding, err := os.ReadFile("/proc/sys/net/ipv4/ip_forward")
	if err == nil && strings.TrimSpace(string(forwarding)) == "0" {
		err = errors.Join(touch(forwardingMark), setNet("ipv4/ip_forward", "1"))
	}
	if err := errors.Join(err, setNet("ipv4/conf/"+n.link()+"/forwarding", "1")); err != nil {
		return err
	}
	return withRouter(func(r router) error {
		rule := netlink.NewRule()
		rule.IifName, rule.Priority, rule.Table = n.bridge(), afterMain, int(binary.BigEndian.Uint32(subnet.Addr().AsSlice()))
		if err := r.RouteReplace(&netlink.Route{Gw: hostAddress(subnet).AsSlice(), Table: rule.Table}); err != nil {
			return fmt.Errorf("add the outbound route: %w", err)
		}
		if err := r.RuleAdd(rule); err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("add the outbound routing rule: %w", err)
		}
		return nil
	})
}

// closeOutbound undoes whatever openOutbound did.
func (n network) closeOutbound(ctx context.Context, held *os.File) error {
	mark := filepath.Join(outboundDir, n.id())
	if opened, err := exists(mark); !opened {
		return err
	}
	err := errors.Join(
		ignoreMissing(withRouter(n.deleteRules)),
		n.replaceTable(ctx, held, ""),
		n.passFirewall(ctx, held, false),
	)
	if err != nil {
		return err
	}
	open, err := names(outboundDir)
	if err == nil && len(open) == 1 {
		err = restoreForwarding()
	}
	if err != nil {
		return err
	}
	defer prune(outboundDir)
	return remove(mark)
}

// deleteRules leaves the route, which nothing else leads to and which goes with
// the bridge.
func (n network) deleteRules(r router) error {
	rules, err := whole(func() ([]netlink.Rule, error) { return r.RuleList(netlink.FAMILY_V4) })
	for _, rule := range rules {
		if rule.IifName == n.bridge() {
			err = errors.Join(err, r.RuleDel(&rule))
		}
	}
	return err
}

// restoreForwarding turns forwarding off if skein turned it on, unless a bridge
// shows that Docker or the like may have come to rely on it.
func restoreForwarding() error {
	if ours, err := exists(forwardingMark); !ours {
		return err
	}
	links, err := whole(netlink.LinkList)
	if err == nil && !slices.ContainsFunc(links, func(l netlink.Link) bool { return l.Type() == "bridge" }) {
		err = setNet("ipv4/ip_forward", "0")
	}
	if err != nil {
		return err
	}
	return remove(forwardingMark)
}

// replaceTable swaps the network's nftables table for another, or for none.
func (n network) replaceTable(ctx context.Context, held *os.File, table string) error {
	cmd := holding(ctx, held, "nft", "-f", "-")
	cmd.Stdin = strings.NewReader(fmt.Sprintf("add table ip %[1]s\ndelete table ip %[1]s\n%[2]s", n.link(), table))
	return run(cmd)
}

// passFirewall lets the link through iptables' FORWARD chain, which Docker and
// ufw set to drop. No other table can overrule that.
func (n network) passFirewall(ctx context.Context, held *os.File, pass bool) error {
	if _, err := exec.LookPath("iptables"); err != nil {
		return nil
	}
	for _, direction := range []string{"-i", "-o"} {
		iptables := func(action string) error {
			return run(holding(ctx, held, "iptables", "-w", action, "FORWARD", direction, n.link(), "-j", "ACCEPT"))
		}
		var err error
		switch present := iptables("-C") == nil; {
		case pass && !present:
			err = iptables("-I")
		case !pass && present:
			err = iptables("-D")
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// hostNameservers returns the nameservers of this computer that a machine can reach.
func hostNameservers() ([]netip.Addr, error) {
	for _, path := range []string{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf", "/run/NetworkManager/no-stub-resolv.conf"} {
		conf, _ := os.ReadFile(path) // A missing file lists none.
		var found []netip.Addr
		for line := range strings.Lines(string(conf)) {
			if words := strings.Fields(line); len(words) >= 2 && words[0] == "nameserver" {
				if a, err := netip.ParseAddr(words[1]); err == nil && a.Is4() && !a.IsLoopback() {
					found = append(found, a)
				}
			}
		}
		if len(found) > 0 {
			return found[:min(len(found), 3)], nil
		}
	}
	return nil, cluster.NeedsUser(errors.New("this computer has no IPv4 nameserver that machines can reach"),
		"add one that is not on loopback to /etc/resolv.conf, or set `outbound: false`")
}
