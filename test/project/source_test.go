package project

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"testing"
)

var repository = os.DirFS("../..")

// filesEnding lists the repository's own files whose names end in suffix.
func filesEnding(t *testing.T, suffix string) []string {
	t.Helper()
	var names []string
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (name == "bin" || name == "dist" || entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case !entry.IsDir() && strings.HasSuffix(name, suffix):
			names = append(names, name)
		}
		return nil
	})
	if err != nil || len(names) == 0 {
		t.Fatalf("found %d files that end in %s: %v", len(names), suffix, err)
	}
	return names
}

// source is one Go file, whatever system or tags it is built for.
type source struct {
	*ast.File
	path string
}

func parse(t *testing.T, name, text string) source {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ParseComments|parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	return source{file, name}
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := fs.ReadFile(repository, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func sources(t *testing.T) []source {
	t.Helper()
	var all []source
	for _, name := range filesEnding(t, ".go") {
		all = append(all, parse(t, name, read(t, name)))
	}
	return all
}

func (s source) dir() string  { return path.Dir(s.path) }
func (s source) isTest() bool { return strings.HasSuffix(s.path, "_test.go") }

func importPath(spec *ast.ImportSpec) string {
	imported, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
	return imported
}

// ownImports lists the folders of this module that the file imports.
func (s source) ownImports() []string {
	var dirs []string
	for _, spec := range s.Imports {
		if dir, ok := strings.CutPrefix(importPath(spec), "skein/"); ok {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// within reports whether name is one of the roots or lies below one.
func within(name string, roots ...string) bool {
	for _, root := range roots {
		if name == root || strings.HasPrefix(name, root+"/") {
			return true
		}
	}
	return false
}

func TestEveryPackageSaysWhatItIs(t *testing.T) {
	documented := make(map[string]bool)
	for _, s := range sources(t) {
		comment := s.Doc.Text()
		says := strings.HasPrefix(comment, "Package "+s.Name.Name+" ") || s.Name.Name == "main" && comment != ""
		documented[s.dir()] = documented[s.dir()] || says
	}
	for dir, ok := range documented {
		if !ok {
			t.Errorf("%s has no package comment; say what the package promises, starting with \"Package %s\"", dir, path.Base(dir))
		}
	}
}
