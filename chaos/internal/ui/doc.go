// Package ui watches the on-call page in Chromium, and writes screenshots of it. Its tests have the
// build tag ui, and `make ui-test` runs them.
package ui
