package regions

import (
	"slices"
	"strings"
	"testing"
)

func TestWebhooks(t *testing.T) {
	got := parse(t, smallest+`webhooks:
  - {url: "https://pager.example.com/a", secret_file: pager.secret}
  - {url: "http://[::1]:8080", secret_env: DNS_SECRET}
`).Webhooks
	want := []Webhook{{URL: "https://pager.example.com/a", SecretFile: "/etc/pager.secret"}, {URL: "http://[::1]:8080", SecretEnv: "DNS_SECRET"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestABadWebhookIsNamedButNotQuoted(t *testing.T) {
	const good = `{url: "https://example.com/hunter2", secret_env: S}`
	for list, message := range map[string]string{
		`{secret_env: S}`: "has no url",
		`{url: "example.com/hunter2", secret_env: S}`:                 "not an http or https address",
		`{url: "ftp://example.com/hunter2", secret_env: S}`:           "not an http or https address",
		`{url: "https://u:hunter2@example.com", secret_env: S}`:       "password",
		`{url: "https://example.com:70000/hunter2", secret_env: S}`:   "port",
		`{url: "https://example.com"}`:                                "no secret",
		`{url: "https://example.com", secret: hunter2}`:               "unknown key",
		`{url: "https://example.com", secret_env: "hunter2!"}`:        "environment variable",
		`{url: "https://example.com", secret_file: "~/s"}`:            "not expanded",
		`{url: "https://example.com", secret_file: s, secret_env: S}`: "both",
		good + "," + good: "already used",
		strings.Repeat(good+",", maxWebhooks) + good: "at most 8",
	} {
		_, err := Parse([]byte(smallest+"webhooks: ["+list+"]\n"), path)
		if err == nil || !strings.Contains(err.Error(), message) || !strings.Contains(err.Error(), path+":14: ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.80s: %v", list, err)
		}
	}
}
