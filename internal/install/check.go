package install

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"skein/internal/cluster"
	"skein/internal/host"
)

// What a host needs. The memory is what a 1 GiB machine has left after its kernel.
const (
	minMemory        = 850 << 20
	minDisk          = 3 << 30
	minDiskInstalled = 256 << 20
)

// oldest gives the first supported major version of each system.
var oldest = map[string]int{"debian": 12, "ubuntu": 22}

var ports = []struct {
	protocol string
	number   int
}{{"tcp", 2379}, {"tcp", 2380}, {"tcp", 6443}, {"tcp", 7443}, {"tcp", 10250}, {"udp", 51820}}

// Check describes a host, and changes nothing. It waits for cloud-init. If the
// host is unfit, the error is a cluster.UserError with every reason.
func Check(ctx context.Context, sh host.Shell) (cluster.Facts, error) {
	out, err := sh.Run(ctx, host.Script{Name: "check the host", Text: source("check")})
	if err != nil {
		return cluster.Facts{}, err
	}
	r := parseReport(string(out))
	facts := r.facts()
	return facts, r.judge(facts)
}

// report holds the lines of check.sh by their first word.
type report map[string][]string

func parseReport(text string) report {
	r := report{}
	for line := range strings.Lines(text) {
		key, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		r[key] = append(r[key], rest)
	}
	return r
}

func (r report) has(key string) bool { return len(r[key]) > 0 }

// value returns what follows prefix on the first such line.
func (r report) value(key, prefix string) string {
	for _, line := range r[key] {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			return strings.Trim(rest, "\"' \t")
		}
	}
	return ""
}

// number reads the digits that text starts with.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text[:len(text)-len(strings.TrimLeft(text, "0123456789"))], 10, 64)
	return n
}

func (r report) facts() cluster.Facts {
	return cluster.Facts{
		OS:         r.value("os", "ID="),
		OSVersion:  r.value("os", "VERSION_ID="),
		Arch:       map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[r.value("arch", "")],
		CPU:        int(number(r.value("cpu", ""))),
		Threads:    int(number(r.value("threads", ""))),
		Memory:     number(r.value("memory", "MemTotal:")) << 10,
		Container:  r.has("container"),
		CgroupV2:   r.has("cgroup2"),
		Resolved:   strings.HasPrefix(r.value("resolv", "nameserver"), "127.0.0.5"),
		MTU:        r.mtu(),
		Addresses:  r.addresses(),
		Neighbours: r.neighbours(),
	}
}

// mtu is that of the best default route's link or, with no such route, the
// least of the links that have any.
func (r report) mtu() int {
	var best, bestMetric, least int64
	for _, line := range r["route"] {
		f := strings.Fields(line) // link, destination, gateway, flags, references, use, metric, mask
		if len(f) < 8 || f[0] == "skein0" || strings.HasPrefix(f[0], "veth") {
			continue
		}
		mtu, metric := number(r.value("mtu", f[0]+" ")), number(f[6])
		switch {
		case mtu == 0:
		case f[7] == "00000000" && (best == 0 || metric < bestMetric):
			best, bestMetric = mtu, metric
		case least == 0 || mtu < least:
			least = mtu
		}
	}
	switch {
	case best > 0:
		return int(best)
	case least > 0:
		return int(least)
	}
	return 1500
}

func (r report) addresses() []string {
	var found []string
	add := func(a netip.Addr) {
		if a.IsGlobalUnicast() && !slices.Contains(found, a.String()) {
			found = append(found, a.String())
		}
	}
	// The kernel's trie lists an address, and then its routes.
	var last netip.Addr
	for _, line := range r["ipv4"] {
		if text, ok := strings.CutPrefix(line, "|-- "); ok {
			last, _ = netip.ParseAddr(text)
		} else if line == "/32 host LOCAL" {
			add(last)
		}
	}
	for _, line := range r["ipv6"] {
		text, _, _ := strings.Cut(line, " ")
		raw, _ := hex.DecodeString(text)
		a, _ := netip.AddrFromSlice(raw)
		add(a)
	}
	return found
}

func (r report) neighbours() (found []string) {
	// The kernel prints an IPv4 address as a number, here little-endian, alone or
	// mapped into IPv6.
	add := func(text string) {
		if raw, _ := hex.DecodeString(strings.TrimPrefix(text, "0000000000000000FFFF0000")); len(raw) == 4 {
			found = append(found, netip.AddrFrom4([4]byte{raw[3], raw[2], raw[1], raw[0]}).String())
		}
	}
	for _, peer := range r["peer"] {
		add(peer)
	}
	for _, line := range r["route"] {
		if f := strings.Fields(line); len(f) > 2 {
			add(f[1])
			add(f[2])
		}
	}
	for _, line := range slices.Concat(r["resolv"], r["upstream"]) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "nameserver" {
			found = append(found, words[1])
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// hasNameserver reports whether a resolv.conf names one that is not on loopback,
// where a pod would find only itself.
func (r report) hasNameserver(key string) bool {
	return slices.ContainsFunc(r[key], func(line string) bool {
		words := strings.Fields(line)
		if len(words) < 2 || words[0] != "nameserver" {
			return false
		}
		a, err := netip.ParseAddr(words[1])
		return err == nil && !a.IsLoopback()
	})
}

func (r report) judge(f cluster.Facts) error {
	var causes, remedies []string
	refuse := func(remedy, cause string, args ...any) {
		causes = append(causes, fmt.Sprintf(cause, args...))
		if !slices.Contains(remedies, remedy) {
			remedies = append(remedies, remedy)
		}
	}
	// Debian's testing has no version, and is newer than any that has.
	if first, ok := oldest[f.OS]; !ok || (f.OSVersion != "" && number(f.OSVersion) < int64(first)) {
		refuse("use Debian 12, Ubuntu 22.04 or a later one", "it runs %q", strings.TrimSpace(f.OS+" "+f.OSVersion))
	}
	if f.Arch == "" {
		refuse("use an amd64 or arm64 host", "its processor is %s", r.value("arch", ""))
	}
	if !r.has("systemd") {
		refuse("boot it with systemd", "systemd isn't running")
	}
	if r.has("cloud-init") {
		refuse("see what `cloud-init status --long` says there", "cloud-init hasn't finished in 15 minutes")
	}
	if f.Memory < minMemory {
		refuse("give it 1 GiB or more", "it has %d MiB of memory", f.Memory>>20)
	}
	need := int64(minDisk)
	if r.has("installed") {
		need = minDiskInstalled
	}
	for _, line := range r["free"] {
		if w := strings.Fields(line); len(w) == 3 && number(w[0])*number(w[1]) < need {
			refuse(fmt.Sprintf("free %d MiB of its disk", need>>20), "%s has only %d MiB free", w[2], number(w[0])*number(w[1])>>20)
		}
	}
	// CoreDNS forwards to the host's nameservers, and stops if it has none or is its own.
	switch {
	case f.Resolved && !r.hasNameserver("upstream"):
		refuse("set DNS in /etc/systemd/resolved.conf", "systemd-resolved has no nameserver that pods could use")
	case !f.Resolved && !r.hasNameserver("resolv"):
		refuse("name one there that is not on loopback", "/etc/resolv.conf has no nameserver that pods could use")
	}
	if r.has("foreign") {
		refuse("remove that with its files, or use another host",
			"it has a Kubernetes or a container runtime that skein didn't install (%s)", strings.Join(r["foreign"], ", "))
	}
	for _, p := range ports {
		if !r.has("configured") && slices.Contains(r["port"], fmt.Sprintf("%s %04X", p.protocol, p.number)) {
			refuse("stop what listens there (`ss -tulpn` names it)", "%s port %d is in use", strings.ToUpper(p.protocol), p.number)
		}
	}
	if causes == nil {
		return nil
	}
	return cluster.NeedsUser(errors.New("the host is unfit: "+strings.Join(causes, ", and ")), "%s", strings.Join(remedies, ", and "))
}
