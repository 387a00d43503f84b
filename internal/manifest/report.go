package manifest

import (
	"strconv"
	"strings"
)

// report collects the problems of one document, and knows where its fields
// stand. A path is written as in "spec.pools[0].name".
type report struct {
	problems  Problems
	errors    int
	positions map[string]position
	// unread holds the paths whose values could not be decoded, and partial
	// those and every path that leads to one. Checks keep quiet about them.
	unread, partial map[string]bool
}

func newReport() *report {
	return &report{positions: map[string]position{}, unread: map[string]bool{}, partial: map[string]bool{}}
}

// full reports whether more errors are known than will be shown.
func (r *report) full() bool { return r.errors > MaxProblems }

func (r *report) add(at position, path, message, remedy string) {
	if r.full() {
		return
	}
	p := at.problem(message, remedy)
	p.Path = path
	r.problems = append(r.problems, p)
	r.errors++
}

// reject records that the value at path could not be decoded.
func (r *report) reject(at position, path, message, remedy string) {
	r.add(at, path, message, remedy)
	r.markUnread(path)
}

func (r *report) markUnread(path string) {
	r.unread[path] = true
	for ; path != ""; path = parent(path) {
		r.partial[path] = true
	}
}

// known reports whether the value at path is wholly what the user wrote.
func (r *report) known(path string) bool { return !r.partial[path] && !r.within(path) }

// within reports whether path is, or lies inside, a value that was not decoded.
func (r *report) within(path string) bool {
	for ; path != ""; path = parent(path) {
		if r.unread[path] {
			return true
		}
	}
	return r.unread[""]
}

// fail records an error about a decoded value.
func (r *report) fail(path, message, remedy string) {
	if !r.within(path) {
		r.add(r.find(path), path, message, remedy)
	}
}

func (r *report) warn(path, message, remedy string) {
	if r.within(path) || len(r.problems)-r.errors > MaxProblems {
		return
	}
	p := r.find(path).problem(message, remedy)
	p.Path, p.Warning = path, true
	r.problems = append(r.problems, p)
}

// given reports whether the document has a value at path.
func (r *report) given(path string) bool {
	_, ok := r.positions[path]
	return ok
}

// find gives the position of path, or of the nearest thing that would hold it.
func (r *report) find(path string) position {
	for path != "" && !r.given(path) {
		path = parent(path)
	}
	return r.positions[path]
}

func parent(path string) string {
	if strings.HasSuffix(path, `]`) {
		if i := strings.LastIndex(path, "["); i >= 0 {
			return path[:i]
		}
	}
	return path[:max(strings.LastIndex(path, "."), 0)]
}

func child(path, key string) string {
	odd := func(c rune) bool { return !isAlphanumeric(c) && c != '-' && c != '_' }
	switch {
	case key == "" || len(key) > maxName || strings.ContainsFunc(key, odd):
		return path + "[" + strings.ReplaceAll(quote(key), "[", `\x5b`) + "]"
	case path == "":
		return key
	}
	return path + "." + key
}

func item(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }
