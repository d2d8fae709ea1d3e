// Package rehearsal tests the runbooks. It takes each page's commands from the page itself, and runs
// them with the real binary against a deployment in the state that the page is for.
//
// A new page needs a case, and a place in a story: see stories_test.go.
package rehearsal
