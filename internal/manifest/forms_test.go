package manifest

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func TestFormsGiveTheSameCluster(t *testing.T) {
	clean := shop(t)
	want := mustParse(t, clean)
	asJSON := toJSON(t, want)
	forms := map[string]string{
		"BOM":             "\ufeff" + clean,
		"joined BOMs":     "\ufeff# one\n\ufeff---\n" + clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"Ctrl-Z":          clean + "\x1a",
		"no last newline": strings.TrimSpace(clean),
		"empty documents": "---\n---\n# nothing\n--- # here\n" + clean + "...\n---\nnull\n---",
		"directive":       "%YAML 1.2\n---\n" + clean,
		"tagged start":    "--- !!map\n" + clean,
		"indented":        "  " + strings.ReplaceAll(clean, "\n", "\n  "),
		"quoted number":   edit(clean, "count: 3", `count: "3"`),
		"float":           edit(clean, "count: 3", `count: 3.0`),
		"yes":             edit(clean, "protect: true", "protect: Yes"),
		"tag":             edit(clean, "version: 1.34", "version: !!str 1.34"),
		"empty optional":  edit(clean, "count: 3", "count: 3, labels: {}, taints: null, cpu: ~, annotations: "),
		"anchors":         "x-lab: &lab [lab]\n" + strings.ReplaceAll(clean, "[lab]", "*lab"),
		"merge keys": "x-a: &a {role: control, count: 7}\nx-b: &b {role: worker, providers: [lab]}\n" +
			edit(clean, "role: control, providers: [lab], count: 3", "count: 3, <<: [*a, *b]"),
		"JSON with tabs":    asJSON,
		"JSON escapes":      edit(strings.ReplaceAll(asJSON, "/", `\/`), "🧶", `\ud83e\uddf6`),
		"JSON number":       edit(asJSON, `"1.30"`, "1.30"),
		"JSON schema key":   edit(asJSON, "{", `{"$schema": "manifest.schema.json",`),
		"JSON extra commas": edit(asJSON, `"cellar"`, `"cellar",`),
	}
	for name, e := range map[string]encoding.Encoding{
		"UTF-16LE":      unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":      unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"bare UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"bare UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		"UTF-32LE":      utf32.UTF32(utf32.LittleEndian, utf32.UseBOM),
		"UTF-32BE":      utf32.UTF32(utf32.BigEndian, utf32.UseBOM),
		"bare UTF-32LE": utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM),
		"bare UTF-32BE": utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM),
	} {
		text, err := e.NewEncoder().String(forms["CRLF"])
		if err != nil {
			t.Fatal(err)
		}
		forms[name] = text
	}
	for name, text := range forms {
		t.Run(name, func(t *testing.T) { wantSame(t, mustParse(t, text), want) })
	}
	t.Run("tabs on blank lines", func(t *testing.T) {
		wantSame(t, mustParse(t, edit(minimal, "spec:", "\t\n\t# note\nspec:")), mustParse(t, minimal))
	})
}

func TestFormsRefusedWithTheirCause(t *testing.T) {
	for name, tt := range map[string]struct{ text, want string }{
		"empty":             {"# nothing\n", "describes no cluster"},
		"prose":             {"hello", "expected a cluster"},
		"tab":               {edit(minimal, "  name", "\tname"), "4:1: error: invalid syntax: a tab is used for indentation"},
		"later tab":         {edit(minimal, "  providers", "\tproviders"), "7:1: error: invalid syntax: a tab is used for indentation"},
		"NBSP indentation":  {edit(minimal, "  version", "\u00a0\u00a0version"), "6:1: error: non-breaking space"},
		"NBSP after colon":  {edit(minimal, "name: shop", "name:\u00a0shop"), "4:8: error: non-breaking space"},
		"NBSP at the end":   {edit(minimal, "shop", "shop\u00a0"), "non-breaking space"},
		"zero-width space":  {edit(minimal, "kind", "\u200bkind"), "invisible character"},
		"smart quotes":      {edit(minimal, "name: shop", "name: shop\n  annotations: {a: “b”}"), "smart quote"},
		"en dash":           {edit(minimal, "- {name: lab", "– {name: lab"), "typographic dash"},
		"Windows-1252":      {edit(minimal, "kind", "# caf\xe9\nkind"), "2:6: error: byte 0xE9 is not UTF-8"},
		"binary":            {"\x7fELF\x02\x01", "not text"},
		"cut UTF-16":        {"\xff\xfea\x00b", "UTF-16"},
		"line separator":    {edit(minimal, "shop", "sh\u2028op"), "4:11: error: control character U+2028"},
		"bad indentation":   {minimal + "   - {name: web}\n", "11:4: error: invalid syntax"},
		"open quote":        {edit(minimal, "shop", `"shop`), "4:3: error: invalid syntax: found unexpected end of stream; check for a missing closing quote"},
		"missing anchor":    {edit(minimal, "[lab]", "*lab"), "10:5: error: invalid syntax: an alias has no anchor"},
		"merge of text":     {edit(minimal, "name: shop", "<<: shop"), "merge key takes a mapping"},
		"two merge keys":    {edit(minimal, "name: shop", "<<: {name: a}\n  <<: {name: b}"), "duplicate merge key"},
		"conflict":          {edit(minimal, "  name: shop", "<<<<<<< HEAD\n  name: a\n=======\n  name: b\n>>>>>>> x"), "merge conflict"},
		"code fence":        {"```yaml\n" + minimal + "```\n", "code fence"},
		"JSON comment":      {edit(toJSON(t, mustParse(t, minimal)), `"Cluster",`, `"Cluster", // the kind`), "3:21: error: neither JSON nor YAML has //"},
		"cut JSON":          {`{"apiVersion": "skein.cluster/v1", "kind":`, "invalid syntax"},
		"duplicate in JSON": {edit(toJSON(t, mustParse(t, minimal)), `"kind"`, `"kind": "Cluster", "kind"`), "3:21: error: kind: duplicate key"},
	} {
		t.Run(name, func(t *testing.T) { wantOne(t, tt.text, tt.want) })
	}
}
