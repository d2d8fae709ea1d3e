package auth

import (
	"crypto/x509"
	"encoding/asn1"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	// keywords are those of RFC 2253.
	keywords = map[string]string{
		"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
		"0.9.2342.19200300.100.1.25": "DC", "0.9.2342.19200300.100.1.1": "UID",
	}
	special = regexp.MustCompile(`[,=+<>#;"\\]|^ | $`)
)

// attributeSET is a set because encoding/asn1 goes by the end of its name.
type attributeSET []struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// Subject spells a certificate's name as Java does, and so as ACLs must. Go's own spelling has another
// order, and other keywords.
func Subject(c *x509.Certificate) string {
	var sets []attributeSET
	if _, err := asn1.Unmarshal(c.RawSubject, &sets); err != nil {
		return c.Subject.String()
	}
	var names []string
	for _, set := range slices.Backward(sets) {
		var parts []string
		for _, a := range set {
			keyword, known := keywords[a.Type.String()]
			var text string
			if _, err := asn1.Unmarshal(a.Value.FullBytes, &text); err == nil && known {
				parts = append(parts, keyword+"="+special.ReplaceAllString(text, `\$0`))
			} else {
				parts = append(parts, fmt.Sprintf("%s=#%x", a.Type, a.Value.FullBytes))
			}
		}
		names = append(names, strings.Join(parts, "+"))
	}
	return strings.Join(names, ",")
}
