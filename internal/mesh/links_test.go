package mesh

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"skein/internal/cluster"
)

// standIns give the script links that carry packets up to the sizes in $carries.
// A larger packet passes too, in fragments, unless the sender forbids that.
const standIns = `
wg() { :; }
sleep() { :; }
ping() {
  local size=56 whole= option OPTIND
  while getopts ':c:i:I:M:s:w:W:' option; do
    case $option in s) size=$OPTARG ;; M) whole=$OPTARG ;; esac
  done
  local most=${carries[${!#}]}
  ((most > 0)) && [[ $whole != do || $((size + 28)) -le $most ]]
}`

func TestCheckingLinks(t *testing.T) {
	const mtu = 1380
	for _, c := range []struct {
		name string
		// carries is the largest packet that reaches m2, m3 and so on.
		carries []int
		want    string
	}{
		{"no peer", nil, ""},
		{"links that are just wide enough", []int{mtu, mtu}, ""},
		{"one byte too narrow", []int{mtu, mtu - 1},
			"small packets pass, but not those of 1380 bytes, between m1 (192.0.2.1) and m3 (192.0.2.3); set a lower network.mtu"},
		{"two that are silent", []int{0, mtu, 0},
			"between m1 (192.0.2.1) and m2 (192.0.2.2), nor between m1 (192.0.2.1) and m4 (192.0.2.4); allow UDP port 51820"},
		{"silence comes first", []int{1280, 0}, "no packet passes between m1 (192.0.2.1) and m3 (192.0.2.3);"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var peers []cluster.Peer
			links := "declare -A carries"
			for i, size := range c.carries {
				peers = append(peers, peer(i+2))
				links += fmt.Sprintf("; carries[%s]=%d", peers[i].MeshAddress, size)
			}
			script := CheckScript(peer(1), mtu, peers)
			script.Guard += "\n" + links + standIns
			out, err := exec.CommandContext(t.Context(), "bash", "-c", script.Program()).Output()
			if err != nil {
				t.Fatal(err)
			}
			err = LinkError(peer(1), mtu, peers, out)
			if c.want == "" && err != nil || c.want != "" && (!cluster.IsUserError(err) || !strings.Contains(err.Error(), c.want)) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestOnlyAPeersOwnAnswerCounts(t *testing.T) {
	for _, output := range []string{"", "127.78.0.22 ok\n", "127.78.0.2\n", "ping: 127.78.0.2 ok?\n"} {
		if LinkError(peer(1), 1380, []cluster.Peer{peer(2)}, []byte(output)) == nil {
			t.Errorf("%q passed for an answer from 127.78.0.2", output)
		}
	}
}
