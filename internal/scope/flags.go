package scope

// Flags describe two Kafka clusters on the command line, in place of a file.
type Flags struct {
	From, To                     string
	FromProperties, ToProperties string
	// Each of these may have several patterns, with commas between them.
	Topics, ExcludeTopics, Groups, ExcludeGroups, ExcludeConfigs []string
	Prefix                                                       string
	NoACLs                                                       bool
}
