package measure

// TrafficPath is the brokers' route. It answers with a [Traffic], at a cost that does not grow with partitions.
const TrafficPath = "/internal/v1/traffic"

// Traffic counts what a broker has done for clients since its process started.
type Traffic struct {
	// Records and Bytes have been acknowledged to producers.
	Records uint64 `json:"records"`
	Bytes   uint64 `json:"bytes"`
	// Fetched is the bytes of records that consumers were sent.
	Fetched uint64 `json:"fetched"`
	// Acks is a histogram of the time from a batch's arrival to its ack, in rising order.
	Acks []Bucket `json:"acks"`
}

// Bucket counts the acks that took up to so many seconds, the quicker buckets' too. The last has all of them.
type Bucket struct {
	Seconds float64 `json:"seconds"`
	Count   uint64  `json:"count"`
}
