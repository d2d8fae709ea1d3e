package measure

import "github.com/holdfast/holdfast/internal/decide"

// HoldingsPath is the brokers' route that answers with a [HoldingsAnswer].
const HoldingsPath = "/internal/v1/holdings"

const holdingsVersion = 1

// HoldingsAnswer names its sender, so that a wrong address cannot put one broker's logs down to another.
type HoldingsAnswer struct {
	Version int    `json:"version"`
	Group   string `json:"group"`
	Name    string `json:"name"`
	decide.Holdings
}

// AnswerHoldings is a broker's answer.
func AnswerHoldings(group, name string, h decide.Holdings) HoldingsAnswer {
	return HoldingsAnswer{Version: holdingsVersion, Group: group, Name: name, Holdings: h}
}

// From reports whether the answer is the named broker's, in a format that this release reads.
func (a HoldingsAnswer) From(group, name string) bool {
	return a.Version == holdingsVersion && a.Group == group && a.Name == name
}
