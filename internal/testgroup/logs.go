package testgroup

import (
	"bytes"
	"sync"
	"time"
)

// logs keeps all that a group's servers have logged.
type logs struct {
	mu   sync.Mutex
	text []byte
}

func (l *logs) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, line...)
	return len(line), nil
}

// Logged counts how often the servers have logged the text.
func (g *Group) Logged(text string) int {
	g.logs.mu.Lock()
	defer g.logs.mu.Unlock()
	return bytes.Count(g.logs.text, []byte(text))
}

// AwaitLog waits until some server has logged the text. It is for a decision not to act, which
// leaves no other trace. Where several servers log it and the test needs one of them, the text must name that server.
func (g *Group) AwaitLog(text string) {
	g.t.Helper()
	for deadline := time.Now().Add(Patience); g.Logged(text) == 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			g.t.Fatalf("no server logged %q", text)
		}
	}
}

// ForgetLogs makes Logged and AwaitLog see only what is logged from now on. A test of a restart needs it for any
// text that the first start may have logged too.
func (g *Group) ForgetLogs() {
	g.logs.mu.Lock()
	defer g.logs.mu.Unlock()
	g.logs.text = nil
}
