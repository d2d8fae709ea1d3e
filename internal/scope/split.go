package scope

import "strings"

// Split parts a list of regular expressions at the commas that are outside brackets.
func Split(list string) []string {
	var patterns []string
	depth, from := 0, 0
	for i := 0; i <= len(list); i++ {
		switch {
		case i == len(list) || list[i] == ',' && depth <= 0:
			if p := strings.TrimSpace(list[from:i]); p != "" {
				patterns = append(patterns, p)
			}
			from = i + 1
		case list[i] == '\\' && i+1 < len(list):
			i++
		case list[i] == '{' || list[i] == '[':
			depth++
		case list[i] == '}' || list[i] == ']':
			depth--
		}
	}
	return patterns
}
