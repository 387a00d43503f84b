package host

import "io"

// Session is a user's own command or login on a machine.
type Session struct {
	// Command is run as root. One word is taken as a shell's command line, and
	// several as a program and its arguments. None means a login shell.
	Command        []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal asks for a pseudo-terminal.
	Terminal *Terminal
}

// Terminal describes the user's terminal.
type Terminal struct {
	Name string
	Size Size
	// Resized delivers later sizes.
	Resized <-chan Size
}

// Size is a terminal's size in characters.
type Size struct{ Columns, Rows int }
