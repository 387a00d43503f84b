package manifest

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// slashComment finds a comment in the style of C. No quote may follow it on
// its line, so it is not inside a JSON string.
var slashComment = regexp.MustCompile(`(?m)(?:^|[ \t])(//|/\*)[^"\n]*$`)

func (s section) foreignComment() Problems {
	if start := strings.TrimLeft(s.text, " \t\n"); start == "" || !strings.ContainsAny(start[:1], "{[/") {
		return nil
	}
	m := slashComment.FindStringSubmatchIndex(s.text)
	if m == nil {
		return nil
	}
	return Problems{s.position(m[2]).problem("neither JSON nor YAML has // or /* comments", "remove the comment, or start it with # as in YAML")}
}

// oddSpaceInSyntax finds a look-alike space in a line's indentation, or after
// its first key.
var oddSpaceInSyntax = regexp.MustCompile(`^[ \t-]*(?:[\w./"'-]+: *)?([\x{a0}\x{2000}-\x{200b}\x{202f}\x{2060}\x{3000}\x{feff}])`)

func (s section) oddSpaces() Problems {
	if !strings.ContainsFunc(s.text, isOddSpace) {
		return nil
	}
	var problems Problems
	number := s.line
	for line := range strings.Lines(s.text) {
		if m := oddSpaceInSyntax.FindStringSubmatchIndex(line); m != nil && len(problems) <= MaxProblems {
			c, _ := utf8.DecodeRuneInString(line[m[2]:])
			problems = append(problems, section{line, number}.position(m[2]).problem(lookAlike(c)))
		}
		number++
	}
	return problems
}

func isOddSpace(c rune) bool {
	return c > unicode.MaxASCII && (unicode.IsSpace(c) || c == '\u200b' || c == '\u2060' || c == '\ufeff')
}

func isSmartQuote(c rune) bool { return c >= '‘' && c <= '‟' }

// lookAlike explains a character that word processors and web pages put in
// place of YAML's own.
func lookAlike(c rune) (message, remedy string) {
	switch {
	case isSmartQuote(c):
		return fmt.Sprintf("smart quote %c (%U), which YAML does not read as a quote", c, c), `retype it as " or '`
	case c == '\u00a0':
		return "non-breaking space (U+00A0), which YAML does not read as a space", "retype it as an ordinary space"
	case isOddSpace(c):
		return fmt.Sprintf("invisible character or special space %U", c), "delete it, or retype it as an ordinary space"
	}
	return fmt.Sprintf("typographic dash %c (%U), which YAML does not read as a hyphen", c, c), "retype it as -"
}
