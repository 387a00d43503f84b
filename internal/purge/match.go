package purge

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"

	"skein/internal/cluster"
)

// splitAddress reads HOST, HOST:PORT or a URL. An IPv6 host may be bare or in brackets.
func splitAddress(address string) (host, port string) {
	if _, rest, isURL := strings.Cut(address, "://"); isURL {
		address = strings.TrimSuffix(rest, "/")
	}
	if host, port, err := net.SplitHostPort(address); err == nil {
		return host, port
	}
	return strings.Trim(address, "[]"), ""
}

// hasHost compares IP addresses by value, and names whatever their case.
func hasHost(hosts []string, host string) bool {
	canonical := func(host string) string {
		if ip, err := netip.ParseAddr(host); err == nil {
			return ip.Unmap().String()
		}
		return strings.ToLower(host)
	}
	return slices.ContainsFunc(hosts, func(other string) bool { return canonical(other) == canonical(host) })
}

func isAt(m cluster.Member, address string) bool {
	host, port := splitAddress(address)
	_, own := splitAddress(m.URL)
	return hasHost([]string{host}, m.Host) && (port == "" || port == own)
}

// owners names the Nodes that a member may belong to: the one of its name, or else
// those that have its address. Addresses get used again, so a name counts for more.
func (r reading) owners(m cluster.Member) []string {
	if _, ok := r.nodes[m.Name]; ok {
		return []string{m.Name}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.nodes)), func(name string) bool { return !hasHost(r.nodes[name].Addresses, m.Host) })
}

func (r reading) where(match func(cluster.Member) bool) cluster.Members {
	return slices.DeleteFunc(slices.Clone(r.members), func(m cluster.Member) bool { return !match(m) })
}

// strays are the members that belong to no Node.
func (r reading) strays() cluster.Members {
	return r.where(func(m cluster.Member) bool { return len(r.owners(m)) == 0 })
}

func (r reading) describeStrays() string {
	return "no Node has the address of " + urls(r.strays())
}

func urls(members cluster.Members) string {
	var list []string
	for _, m := range members {
		list = append(list, m.URL)
	}
	return strings.Join(list, " or ")
}

// memberOf finds the node's member, or nil: by name, else by the Node's addresses,
// else by the address given. It never guesses, and never takes another Node's.
func (r reading) memberOf(req Request) (*cluster.Member, error) {
	found := r.where(func(m cluster.Member) bool { return m.Name == req.Name })
	named := len(found) > 0
	if !named {
		found = r.where(func(m cluster.Member) bool { return slices.Contains(r.owners(m), req.Name) })
	}
	if req.MemberAddress != "" {
		own := found
		found = r.where(func(m cluster.Member) bool {
			return isAt(m, req.MemberAddress) && (len(own) == 0 || own.ByID(m.ID) != nil)
		})
		if len(found) == 0 && len(own) > 0 {
			return nil, cluster.NeedsUser(fmt.Errorf("the member of %s is at %s, not at %s", req.Name, urls(own), req.MemberAddress), "leave out --member-address")
		}
	}
	switch {
	case len(found) == 0:
		return nil, nil
	case len(found) > 1:
		return nil, cluster.NeedsUser(fmt.Errorf("the member of %s could be at %s", req.Name, urls(found)), "choose with --member-address HOST:PORT")
	}
	switch owners := r.owners(found[0]); {
	case named:
	case len(owners) > 0 && !slices.Contains(owners, req.Name):
		return nil, cluster.NeedsUser(fmt.Errorf("the member at %s belongs to the Node %s", found[0].URL, owners[0]), "check the name and --member-address")
	case len(owners) > 1 && req.MemberAddress == "":
		return nil, cluster.NeedsUser(fmt.Errorf("the member at %s could belong to %s", found[0].URL, strings.Join(owners, " or ")),
			"confirm it with --member-address, or give --skip-member in place of the datastore's flags")
	}
	return &found[0], nil
}
