package dqlite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"skein/internal/cluster"
	"skein/internal/pki"
)

func words(values ...uint64) string {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return string(data)
}

func reply(kind uint64, body string) string { return words(uint64(len(body)/wordSize)|kind<<32) + body }

func viewFrom(replies string) (view, error) {
	return readView(struct {
		io.Reader
		io.Writer
	}{strings.NewReader(replies), io.Discard})
}

func TestReplies(t *testing.T) {
	const address = "[::1]:90\x00\x00\x00\x00\x00\x00\x00\x00" // a whole word of text takes another for its end
	leader := reply(1, words(7)+address)
	whole := leader + reply(3, words(1, 7)+address+words(spare))
	if v, err := viewFrom(whole); err != nil || v.leader != "[::1]:90" || !slices.Equal(v.list, []entry{{7, "[::1]:90", spare}}) {
		t.Errorf("got %v, %v", v, err)
	}
	for n := range len(whole) {
		if v, err := viewFrom(whole[:n]); err == nil {
			t.Errorf("the first %d bytes gave %v", n, v)
		}
	}
	for name, c := range map[string]struct {
		replies string
		want    error
	}{
		"another protocol": {"HTTP/1.1 400 Bad Request\r\n", errGarbled},
		"too long":         {words(1<<32 | 1<<31), errGarbled},
		"another type":     {reply(8, words(0)), errGarbled},
		"endless text":     {reply(1, words(7)+"12345678"), errGarbled},
		"a false count":    {leader + reply(3, words(1<<62)), errGarbled},
		"an empty failure": {reply(0, ""), errGarbled},
		"busy":             {reply(0, words(5)+"busy\x00\x00\x00\x00"), cluster.ErrNotYet},
		"not the leader":   {reply(0, words(10250)+"not me\x00\x00"), cluster.ErrNotYet},
	} {
		if _, err := viewFrom(c.replies); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	if _, err := viewFrom(reply(0, words(1)+"bad ID\x00\x00")); err == nil || err.Error() != "bad ID" {
		t.Errorf("a lasting failure: %v", err)
	}
}

func TestJudge(t *testing.T) {
	list := []entry{{5, "e:1", spare}, {4, "d:1", standBy}, {1, "a:1", voter}, {2, "b:1", voter}, {3, "c:1", voter}}
	old := []entry{{1, "a:1", voter}, {5, "e:1", spare}}
	for name, c := range map[string]struct {
		seen views
		// want has a letter for each member, which is a capital if it is healthy.
		want    string
		settled bool
	}{
		"all well":         {views{"a:1": {"b:1", list}, "b:1": {"b:1", list}, "c:1": {"b:1", list}, "d:1": {"", list}, "e:1": {"", old}}, "AB*CDE", true},
		"a deposed leader": {views{"a:1": {"a:1", list}, "b:1": {"c:1", list}, "c:1": {"c:1", list}}, "aBC*de", false},
		"no quorum":        {views{"a:1": {"a:1", list}, "e:1": {"", old}}, "AbcdE", true},
		"an election":      {views{"a:1": {"c:1", list}, "b:1": {"c:1", list}}, "not yet", false},
		"no cluster":       {views{"a:1": {}}, "the dqlite members that answer have joined no cluster", true},
	} {
		members, settled, err := c.seen.judge()
		got := ""
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), ":")
		}
		for _, m := range members {
			got += map[bool]string{false: m.Host, true: strings.ToUpper(m.Host)}[m.Healthy] + map[bool]string{true: "*"}[m.Leader]
		}
		if got != c.want || settled != c.settled {
			t.Errorf("%s: got %s, %v; want %s, %v", name, got, settled, c.want, c.settled)
		}
	}
}

func TestAnIPv6HostHasNoBrackets(t *testing.T) {
	const address = "[fd00::2]:9000"
	members, _, err := views{address: {address, []entry{{1, address, voter}}}}.judge()
	if want := (cluster.Members{{ID: 1, URL: address, Host: "fd00::2", Healthy: true, Leader: true}}); err != nil || !slices.Equal(members, want) {
		t.Errorf("got %#v, %v", members, err)
	}
}

func TestStandIn(t *testing.T) {
	// The first leaves. V is a voter, L a learner, and l a learner that is down.
	for roles, want := range map[string]int{"VL": 1, "VVVlLL": 4, "VVVVVL": 5, "VVVVL": -1, "VVL": -1, "LVVVL": -1, "VVVl": -1, "V": -1} {
		var members cluster.Members
		for i, role := range roles {
			members = append(members, cluster.Member{ID: uint64(i), Learner: role != 'V', Healthy: role != 'l'})
		}
		if got := (Cluster{}).StandIn(members, 0); got != members.ByID(uint64(want)) {
			t.Errorf("%s: got %#v, want member %d", roles, got, want)
		}
	}
}

// WriteFolder writes files by name, but for those without content.
func WriteFolder(t *testing.T, dir string, files map[string][]byte) {
	t.Helper()
	for name, data := range files {
		if data == nil {
			continue
		}
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestOpen(t *testing.T) {
	pair, err := pki.NewCA("k8s")
	if err != nil {
		t.Fatal(err)
	}
	unnamed, err := pki.Client(pair, time.Hour, "nobody")
	if err != nil {
		t.Fatal(err)
	}
	list := []byte("- Address: 10.0.0.1:19001\n  ID: 13297041220608546238\n  Role: 0\n- Address: '[fd00::2]:19001'\n  ID: 2\n  Role: 2\n")
	open := func(cert, key, list []byte) (Cluster, error) {
		dir := t.TempDir()
		WriteFolder(t, dir, map[string][]byte{"cluster.crt": cert, "cluster.key": key, "cluster.yaml": list})
		return Open(dir, nil)
	}
	if c, err := open(pair.Cert, pair.Key, list); err != nil || c.TLS.ServerName != "k8s" || !slices.Equal(c.Addresses, []string{"10.0.0.1:19001", "[fd00::2]:19001"}) {
		t.Errorf("got %v, %v", c.Addresses, err)
	}
	for want, files := range map[string][3][]byte{
		"cluster.crt":     {nil, pair.Key, list},
		"does not match":  {pair.Cert, unnamed.Key, list},
		"no DNS name":     {unnamed.Cert, unnamed.Key, list},
		"cluster.yaml":    {pair.Cert, pair.Key, nil},
		"is not a list":   {pair.Cert, pair.Key, []byte("Address: 10.0.0.1:19001")},
		"lists no member": {pair.Cert, pair.Key, bytes.ToLower(list)},
	} {
		if _, err := open(files[0], files[1], files[2]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
