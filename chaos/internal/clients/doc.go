// Package clients holds the tests that need Kafka clients other than franz-go. They have the build
// tag "clients", and `make clients` runs them.
package clients
