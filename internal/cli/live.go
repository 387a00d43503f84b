package cli

import (
	"fmt"
	"strings"
	"time"

	"skein/internal/cluster"
)

// liveDisplay redraws a frame in place at the foot of the terminal. Warnings and
// the cluster's own events scroll by above it. It changes no mode of the terminal,
// so a killed process leaves nothing to reset.
type liveDisplay struct {
	out   *stream
	key   cluster.Key
	start time.Time
	drawn []int // the width of each line of the frame on the screen
	last  string
}

func (d *liveDisplay) show(m moment) {
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	d.draw(m, span{cyan, string(spinner[int(m.now.Sub(d.start)/tick)%len(spinner)])})
}

func (d *liveDisplay) finish(m moment, succeeded bool) {
	switch {
	case m.Status.Name == "" && len(m.Status.Machines) == 0:
		d.replace(m, nil) // the operation never began
	case succeeded:
		m.Status.Running, m.Status.Waits = nil, nil
		d.draw(m, span{green, "✓"})
	default:
		d.draw(m, span{red, "✗"})
	}
}

func (d *liveDisplay) draw(m moment, mark span) {
	_, rows := d.out.size()
	// One row is the cursor's: a frame that scrolled off could not be erased.
	d.replace(m, frame(d.key, m, mark, m.now.Sub(d.start), max(1, rows-1)))
}

// replace swaps the frame on the screen for another, in one write.
func (d *liveDisplay) replace(m moment, lines []line) {
	columns, _ := d.out.size()
	var b strings.Builder
	up := 0
	for _, width := range d.drawn {
		up += max(1, (width+columns-1)/columns) // a terminal that was narrowed has wrapped it
	}
	b.WriteString("\r")
	if up > 0 {
		fmt.Fprintf(&b, "\x1b[%dA", up)
	}
	// Lines are erased one by one: some terminals copy the screen to their history
	// when all of it is erased from the top.
	const eraseLine, eraseBelow = "\x1b[2K", "\x1b[J"
	for _, e := range m.Events {
		if e.Subject == "" || e.Level == cluster.Warning {
			b.WriteString(eraseLine + "\n" + eraseBelow + "\x1b[A" + eventText(d.out, e) + "\n")
		}
	}
	d.drawn = d.drawn[:0]
	for _, l := range lines {
		text, width := l.fit(d.out, columns-1) // writing the last column wraps on some terminals
		b.WriteString(eraseLine + text + "\n")
		d.drawn = append(d.drawn, width)
	}
	b.WriteString(eraseBelow)
	if text := b.String(); text != d.last || len(m.Events) > 0 {
		d.out.printf("%s", text)
		d.last = text
	}
}

// span is text in one style, not yet cleaned.
type span struct {
	style style
	text  string
}

// line is one row of a frame.
type line []span

// fit returns the line cleaned, painted and cut to so many columns, and its width.
func (l line) fit(s *stream, columns int) (string, int) {
	var b strings.Builder
	width := 0
	for _, sp := range l {
		whole := clean(sp.text)
		text := truncate(whole, columns-width)
		b.WriteString(s.paint(sp.style, text))
		width += displayWidth(text)
		if text != whole {
			break
		}
	}
	return b.String(), width
}
