// Package shipping tests what users install. `make deploy-test` follows docs/deploy.md on hosts made of
// namespaces, and `make install-test` runs a drill from an archive and from `go install`.
package shipping
