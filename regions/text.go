package regions

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// tidy undoes what editors and web pages do to plain text: line ends, no-break spaces, and
// invisible marks (a byte order mark among them).
var tidy = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "\ufeff", "", "\u200b", "")

// text turns the file's bytes into clean UTF-8, and reports those that are not text.
func (s *source) text(data []byte) string {
	text := string(data)
	if order := utf16Order(data); order != nil && len(data)%2 == 0 {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		text = string(utf16.Decode(units))
	}
	text = tidy.Replace(text)
	at := strings.IndexFunc(text, func(r rune) bool {
		return r == utf8.RuneError || unicode.IsControl(r) && r != '\n' && r != '\t'
	})
	if at >= 0 {
		s.reportLine(lineAt(text, at), "byte %#02x is not UTF-8 text; remove it, or save the file as UTF-8", text[at])
	}
	return text
}

// utf16Order recognises UTF-16 by its byte order mark, or by the zero half of a first character
// that is ASCII.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }
