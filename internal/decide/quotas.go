package decide

// Quota is the rates of one entity.
type Quota struct{}
