// Package exported tests the promise that every exported Go name outside an internal folder keeps working.
// testdata/api.txt has a line for each, and after a release lines are only ever added to it:
//
//	go test ./internal/exported -update
//
// A type of an internal package is listed too where a public one is its alias, embeds it, or has it in an
// exported field, because programs then use its fields and methods. One that only a signature names is not.
package exported
