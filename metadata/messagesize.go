package metadata

import "strconv"

// MaxMessageBytesConfig is the topic config that MaxMessageBytes reads.
const MaxMessageBytesConfig = "max.message.bytes"

// defaultMaxMessageBytes lets a value of 1 MiB pass, with a key and headers.
const defaultMaxMessageBytes = 1<<20 + 64<<10

// MaxMessageBytes is the size of the largest batch that a topic takes, as sent.
func MaxMessageBytes(t *Topic) int {
	if n, err := strconv.Atoi(t.Configs[MaxMessageBytesConfig]); err == nil {
		return n
	}
	return defaultMaxMessageBytes
}
