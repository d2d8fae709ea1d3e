package decide

// User is what the group knows of one user of SASL.
type User struct{}
