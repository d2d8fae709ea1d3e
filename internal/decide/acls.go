package decide

// ACLs are the bindings of one resource pattern.
type ACLs struct{}
