package runbooks

import _ "embed" // for the two files

// AlertRules is a file of rules for Prometheus. Each alert names its page, and that page names the alert.
//
//go:embed alerts.yml
var AlertRules string

// Dashboard is for Grafana to import.
//
//go:embed dashboard.json
var Dashboard string
