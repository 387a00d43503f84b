package host

import (
	"context"
	"regexp"
	"strconv"
	"time"
)

// SSH's own signals can't end a script: sshd sends them as the user, who may not
// signal sudo's children, and some versions send none for root. So each script
// tells its process group, and a second session signals that.

// tellGroup goes before the loader, and keeps to the same characters.
const tellGroup = `read -r _ _ _ _ skein_group _ </proc/$$/stat; echo "skein:group $skein_group"; `

var groupLine = regexp.MustCompile(`skein:group (\d+)\n`)

const (
	// maxNoise bounds what a login shell may print before the group is told.
	maxNoise = 64 << 10
	// terminateTimeout bounds the wait for the second session.
	terminateTimeout = 30 * time.Second
)

// groupFinder reads a script's output, and sends its group once.
type groupFinder struct {
	found chan int
	seen  []byte
	done  bool
}

func (g *groupFinder) Write(p []byte) (int, error) {
	if g.done || len(g.seen) > maxNoise {
		return len(p), nil
	}
	g.seen = append(g.seen, p...)
	if match := groupLine.FindSubmatch(g.seen); match != nil {
		g.done = true
		// To kill, the groups 0 and 1 mean other processes.
		if group, err := strconv.Atoi(string(match[1])); err == nil && group > 1 {
			g.found <- group
		}
	}
	return len(p), nil
}

// terminate sends SIGTERM to a process group, if the machine can still be asked.
func (c *Conn) terminate(group int) {
	ctx, cancel := context.WithTimeout(c.life, terminateTimeout)
	defer cancel()
	if s, err := c.newSession(ctx); err == nil {
		defer s.Close()
		_ = s.Run(c.asRoot("kill -TERM -- -" + strconv.Itoa(group))) // The group may have ended meanwhile.
	}
}
