// Package monitoring tests the alert rules, the dashboard and the scrape configuration that the binary
// prints, with a real Prometheus and a real deployment. Its tests have the build tag alerts: run
// `make alerts-test`.
package monitoring
