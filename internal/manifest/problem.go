package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Problem is one thing wrong with a manifest. Line and Column count from 1,
// and are 0 when the problem is with a file as a whole.
type Problem struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
	Path    string `json:"path,omitempty"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
	Warning bool   `json:"warning,omitempty"`
}

// String gives "file:line:col: error: path: message; remedy", less the parts
// that the problem lacks.
func (p Problem) String() string {
	where := p.File
	for _, n := range []int{p.Line, p.Column} {
		if n > 0 {
			where += ":" + strconv.Itoa(n)
		}
	}
	severity := "error"
	if p.Warning {
		severity = "warning"
	}
	parts := []string{strings.TrimPrefix(where, ":"), severity, p.Path, p.Message}
	s := strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": ")
	if p.Remedy != "" {
		s += "; " + p.Remedy
	}
	return s
}

// Problems are in the order of their files, and by position within each.
type Problems []Problem

// HasErrors reports whether any problem is more than a warning.
func (ps Problems) HasErrors() bool {
	return slices.ContainsFunc(ps, func(p Problem) bool { return !p.Warning })
}

func (ps Problems) sort() {
	slices.SortStableFunc(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
}

// capped keeps MaxProblems and ends with a line for the rest, which is an
// error if any of them is.
func (ps Problems) capped() Problems {
	if len(ps) <= MaxProblems {
		return ps
	}
	rest := ps[MaxProblems:]
	return append(ps[:MaxProblems:MaxProblems], Problem{
		File:    rest[0].File,
		Message: fmt.Sprintf("there are more problems than the %d shown", MaxProblems),
		Remedy:  "fix these and check again",
		Warning: !rest.HasErrors(),
	})
}

// position is a place in a file.
type position struct{ line, column int }

func (at position) problem(message, remedy string) Problem {
	return Problem{Line: at.line, Column: at.column, Message: message, Remedy: remedy}
}

// quote shows a user's text in a message: escaped, and cut short if long.
func quote(s string) string {
	const most = 80
	if len(s) > most {
		return strconv.Quote(strings.ToValidUTF8(s[:most], "")) + "..."
	}
	return strconv.Quote(s)
}
