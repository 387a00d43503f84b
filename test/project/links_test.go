package project

import (
	"cmp"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan  = regexp.MustCompile("`[^`\n]*`")
	link      = regexp.MustCompile(`(?m)\]\(([^)\s]+)[^)]*\)|^\[[^\]^]+\]: +(\S+)`)
	heading   = regexp.MustCompile(`(?m)^#+ +(.*?) *$`)
	notInSlug = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors names a page's headings as GitHub does.
func anchors(page string) (names []string) {
	seen := make(map[string]int)
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		name := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprintf("%s-%d", name, seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}

// brokenLinks returns a page's relative links that lead to no file or no heading.
func brokenLinks(files fs.FS, name, page string) (broken []string) {
	prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(page, ""), "")
	for _, match := range link.FindAllStringSubmatch(prose, -1) {
		if target := cmp.Or(match[1], match[2]); !resolves(files, name, target) {
			broken = append(broken, target)
		}
	}
	return broken
}

func resolves(files fs.FS, from, target string) bool {
	u, err := url.Parse(target)
	if err != nil || u.IsAbs() {
		return err == nil
	}
	to := from
	if u.Path != "" {
		to = path.Join(path.Dir(from), u.Path)
	}
	if u.Fragment == "" || path.Ext(to) != ".md" {
		_, err := fs.Stat(files, to)
		return err == nil
	}
	page, err := fs.ReadFile(files, to)
	return err == nil && slices.Contains(anchors(string(page)), u.Fragment)
}

func TestLinksResolve(t *testing.T) {
	for _, name := range filesEnding(t, ".md") {
		for _, target := range brokenLinks(repository, name, read(t, name)) {
			t.Errorf("%s: the link to %s leads nowhere", name, target)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	const page = "# The `plan` command\n" +
		"[a](#the-plan-command) [b](../README.md#use-1) [c](https://example.org/gone) `[d](code)`\n" +
		"[e](gone.md) [f](../README.md#comment \"title\") [g](../../outside)\n\n[h]: lost.md\n"
	files := fstest.MapFS{
		"README.md":   {Data: []byte("## Use\n```sh\n# comment\n```\n## Use\n")},
		"docs/cli.md": {Data: []byte(page)},
	}
	want := []string{"gone.md", "../README.md#comment", "../../outside", "lost.md"}
	if got := brokenLinks(files, "docs/cli.md", page); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
