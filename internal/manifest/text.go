package manifest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const saveAsUTF8 = "save the manifest as UTF-8 text"

// decodeText turns a file, however an editor saved it, into UTF-8 with plain
// newlines.
func decodeText(data []byte) (string, Problems) {
	if len(data) > MaxFileSize {
		return "", Problems{{
			Message: fmt.Sprintf("the file is larger than the limit of %d MiB", MaxFileSize>>20),
			Remedy:  "check that it is a manifest, and give each cluster a file of its own",
		}}
	}
	text := string(data)
	if width, order := wideEncoding(data); width > 1 {
		var ok bool
		if text, ok = decodeWide(data, width, order); !ok {
			return "", Problems{{
				Message: fmt.Sprintf("the file starts like UTF-%d, but is damaged or is not text", width*8),
				Remedy:  saveAsUTF8,
			}}
		}
	}
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	// Files joined by cat have a byte order mark at the start of each.
	text = strings.ReplaceAll(strings.TrimLeft(text, "\ufeff"), "\n\ufeff", "\n")
	if end := len(strings.TrimRight(text, "\x1a\x00\n")); strings.ContainsAny(text[end:], "\x1a\x00") {
		text = text[:end] + "\n"
	}

	for i, c := range text {
		var message string
		switch {
		case c == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd"):
			message = fmt.Sprintf("byte 0x%02X is not UTF-8: the file is in a legacy encoding such as Windows-1252, or is not text", text[i])
		case c < ' ' && c != '\n' && c != '\t':
			message = fmt.Sprintf("control character %U: the file is damaged or is not text", c)
		default:
			continue
		}
		return "", Problems{section{text, 1}.position(i).problem(message, saveAsUTF8)}
	}
	return text, nil
}

// wideEncoding recognises UTF-16 and UTF-32 by a byte order mark, or by the
// zeros round the first character, which in a manifest is ASCII.
func wideEncoding(data []byte) (width int, order binary.ByteOrder) {
	first := func(c uint32) bool { return c == 0xFEFF || c > 0 && c < utf8.RuneSelf }
	orders := []binary.ByteOrder{binary.LittleEndian, binary.BigEndian}
	for _, order := range orders {
		if len(data) >= 4 && first(order.Uint32(data)) {
			return 4, order
		}
	}
	for _, order := range orders {
		if len(data) >= 2 && first(uint32(order.Uint16(data))) {
			return 2, order
		}
	}
	return 1, nil
}

func decodeWide(data []byte, width int, order binary.ByteOrder) (string, bool) {
	var text strings.Builder
	for ; len(data) >= width; data = data[width:] {
		c := rune(order.Uint16(data))
		if width == 4 {
			c = rune(order.Uint32(data)) //nolint:gosec // ValidRune refuses what wraps.
		} else if utf16.IsSurrogate(c) && len(data) >= 4 {
			data = data[2:]
			if c = utf16.DecodeRune(c, rune(order.Uint16(data))); c == utf8.RuneError {
				return "", false
			}
		}
		if !utf8.ValidRune(c) {
			return "", false
		}
		text.WriteRune(c)
	}
	return text.String(), len(bytes.Trim(data, "\x1a\n")) == 0
}

// section is the text between two document markers, and its first line's
// number. Each is parsed alone, so that one's syntax error hides no other's.
type section struct {
	text string
	line int
}

// splitSections stops soon after MaxDocuments, which the builder enforces.
func splitSections(text string) []section {
	var sections []section
	start, offset, first, number := 0, 0, 1, 1
	filled := false
	for line := range strings.Lines(text) {
		if marker := markerLength(line); marker > 0 {
			if filled {
				sections = append(sections, section{text[start:offset], first})
			}
			if len(sections) > MaxDocuments {
				return sections
			}
			start, first = offset+len(line), number+1
			if filled = !isBlank(line[marker:]); filled {
				start, first = offset, number
			}
		} else if !isBlank(line) {
			filled = true
		}
		offset += len(line)
		number++
	}
	if filled {
		sections = append(sections, section{text[start:], first})
	}
	return sections
}

// markerLength gives the length of the document marker or version directive
// that a line starts with, if any.
func markerLength(line string) int {
	switch {
	case strings.HasPrefix(line, "%YAML 1."):
		return len(line)
	case !strings.HasPrefix(line, "---") && !strings.HasPrefix(line, "..."):
		return 0
	case len(line) == 3 || strings.ContainsAny(line[3:4], " \t\n"):
		return 3
	}
	return 0
}

// isBlank reports whether a line holds nothing, or only a comment.
func isBlank(line string) bool {
	line = strings.TrimLeft(line, " \t\n")
	return line == "" || line[0] == '#'
}

func (s section) position(offset int) position {
	before := s.text[:offset]
	return position{
		line:   s.line + strings.Count(before, "\n"),
		column: 1 + utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]),
	}
}
