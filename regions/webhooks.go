package regions

import (
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

const (
	maxWebhooks = 8
	maxURLBytes = 2048
)

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Webhook is a receiver of signed announcements. Only the controllers read its secret, so no other
// process needs to have it.
type Webhook struct {
	// URL is http or https. Its path may be a secret too, so messages name only the host.
	URL string `yaml:"url"`
	// SecretFile holds the key of the signature. It is read relative to the file, and is absolute once
	// loaded. Exactly one of it and SecretEnv is set.
	SecretFile string `yaml:"secret_file,omitempty"`
	// SecretEnv names the environment variable that holds the key.
	SecretEnv string `yaml:"secret_env,omitempty"`
}

func (v *validator) webhooks(t *Topology) {
	if len(t.Webhooks) > maxWebhooks {
		v.report(&t.Webhooks, "there are %d webhooks; list at most %d, and let one pass its announcements on", len(t.Webhooks), maxWebhooks)
	}
	lines := map[string]int{}
	for i := range t.Webhooks {
		w := &t.Webhooks[i]
		if v.require(&w.URL, "this webhook", "https://pager.example.com/holdfast") {
			v.url(&w.URL)
			if line, taken := lines[w.URL]; taken {
				v.report(&w.URL, "this url is already used on line %d; remove one", line)
			}
			lines[w.URL] = v.origins[&w.URL].line
		}
		v.secret(w)
	}
}

func (v *validator) url(at *string) {
	u, err := url.Parse(*at)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || len(*at) > maxURLBytes {
		v.report(at, "url is not an http or https address of up to %d bytes; write it as https://pager.example.com/holdfast", maxURLBytes)
	} else if u.User != nil {
		v.report(at, "url has a user or a password, which would not be sent; remove it, and let the receiver check the signature")
	} else if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		v.report(at, "url has no valid port; use 1 to 65535")
	}
}

// secret repeats no value in a message: it may be the secret itself, put in the wrong place.
func (v *validator) secret(w *Webhook) {
	switch file, env := v.origins[&w.SecretFile], v.origins[&w.SecretEnv]; {
	case file.broken || env.broken:
	case file.given && env.given:
		v.report(&w.SecretEnv, "this webhook has both secret_file and secret_env; remove one")
	case env.given:
		if !variableName.MatchString(w.SecretEnv) {
			v.report(&w.SecretEnv, "secret_env is not the name of an environment variable; write only the name, such as PAGER_SECRET")
		}
	case !file.given:
		v.report(&w.SecretFile, "this webhook has no secret to sign with; add `secret_file: pager.secret` or `secret_env: PAGER_SECRET`")
	case strings.HasPrefix(w.SecretFile, "~") || strings.HasPrefix(w.SecretFile, "$"):
		v.report(&w.SecretFile, "secret_file is not expanded as in a shell; write the path in full, or relative to this file")
	case !filepath.IsAbs(w.SecretFile):
		w.SecretFile = filepath.Join(v.folder, w.SecretFile)
	}
}
