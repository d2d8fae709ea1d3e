package valid

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/decide"
	"github.com/holdfast/holdfast/internal/serve"
)

// NameRule is what [Name] takes, in words.
const NameRule = "up to 63 of a-z, A-Z, 0-9, '.', '_' and '-', beginning with a letter or digit"

// maxUserName is in bytes.
const maxUserName = 255

var safeName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// Name reports whether a group, a site or a server may have the name. It becomes part of etcd's keys, of paths
// and of command lines.
func Name(name string) bool { return safeName.MatchString(name) }

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// TopicName refuses a name that no topic can have. Its error wraps kerr's.
func TopicName(name string) error {
	if !topicName.MatchString(name) || name == "." || name == ".." {
		return Refuse(kerr.InvalidTopicException, "a topic's name is 1 to 249 of a-z, A-Z, 0-9, '.', '_' and '-', and is not '.' or '..'")
	}
	return nil
}

// UserName refuses a name that no user of SASL can have. Every certificate's principal has a '=',
// so no user can pass for one. Its error wraps kerr's.
func UserName(name string) error {
	var flaw string
	switch {
	case name == "" || len(name) > maxUserName:
		flaw = fmt.Sprintf("a user's name has 1 to %d bytes", maxUserName)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(c rune) bool { return !unicode.IsPrint(c) }) || name != strings.TrimSpace(name):
		flaw = "a user's name is printable text, with no space at either end"
	case strings.Contains(name, "="):
		flaw = "a user's name has no '=', which is kept for the names of certificates"
	case strings.HasPrefix(name, "User:"):
		flaw = "a user's name does not begin with User:, which ACLs add to it"
	case name == "*" || strings.EqualFold("User:"+name, auth.Anonymous):
		flaw = "the names * and ANONYMOUS have their own meanings in ACLs; choose another"
	default:
		return nil
	}
	return Refuse(kerr.UnacceptableCredential, flaw)
}

// Reason refuses a request's reason that the history could not keep as it is.
func Reason(reason string) error {
	if err := decide.CheckText(reason); err != nil {
		return serve.Refuse(http.StatusBadRequest, "reason: %v", err)
	}
	return nil
}
