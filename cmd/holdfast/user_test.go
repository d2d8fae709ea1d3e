package main

import (
	"os"
	"path/filepath"
	"strings"
)

func (u user) checkUsers() {
	file := filepath.Join(u.home, "password")
	if err := os.WriteFile(file, []byte("\ufeffhunter2\r\n"), 0o600); err != nil {
		u.Fatal(err)
	}
	u.expect(exitUsage, "user", "set", "alice").mentions("no terminal", "--password-file")
	u.expect(exitUsage, "user", "set", "alice", "--password-env", "NO_SUCH_PASSWORD").mentions("not set")
	u.expect(exitUsage, "user", "set", "CN=admin", "--password-file", file).mentions("certificates")
	u.expect(exitOK, "user", "set", "alice", "--password-file", file).mentions("User:alice")
	// The broker that lists may be a moment behind the one that changed.
	u.eventually("the list to show the user", func() bool {
		return strings.Contains(u.expect(exitOK, "user", "list").stdout, "alice  PLAIN, SCRAM-SHA-256, SCRAM-SHA-512")
	})
	u.expect(exitOK, "user", "delete", "alice").mentions("Deleted")
	u.expect(exitFailed, "user", "delete", "alice").mentions("no user", "holdfast user list")
}
