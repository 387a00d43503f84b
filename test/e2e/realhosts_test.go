//go:build machines && realhosts

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"
)

// TestRealHosts builds a cluster from official releases on hosts of your own, and
// resets them afterwards. See CONTRIBUTING.md.
func TestRealHosts(t *testing.T) {
	addresses := strings.Split(os.Getenv("HOSTS"), ",")
	if len(addresses) < 3 {
		t.Fatal("set HOSTS to three or more addresses, as in HOSTS=admin@192.0.2.1,admin@192.0.2.2,admin@192.0.2.3")
	}
	var hosts, names []string
	for i, address := range addresses {
		user, address, named := strings.Cut(address, "@")
		if !named {
			user, address = "root", user
		}
		name, pool, key := fmt.Sprintf("host-%d", i+1), "metal", ""
		if i == 0 {
			pool = "control"
		}
		if file := os.Getenv("KEY"); file != "" {
			key = fmt.Sprintf(", key: {file: %q}", file)
		}
		names = append(names, name)
		hosts = append(hosts, fmt.Sprintf("{name: %s, address: %q, user: %q, pool: %s%s}", name, address, user, pool, key))
	}
	l := newLab(t)
	l.write(t, "install: {source: "+cmp.Or(os.Getenv("SOURCE"), "official")+"}", rack(hosts...),
		"{name: control, role: control, providers: [rack]}", metal(len(hosts)-1))
	l.edit(t, "    - {name: lab, type: local}\n", "")
	defer l.destroy(t)
	l.ok(t, "apply", "--yes", "--timeout=30m")
	l.settled(t, names...)
	l.loadEcho(t)
	l.serveOn(t, "host-2", "host-3")
	l.reaches(t, "host-2", "host-3")
	contains(t, l.ok(t, apply...), "up to date")
}
