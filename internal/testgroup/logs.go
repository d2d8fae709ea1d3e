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

func (l *logs) contain(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return bytes.Contains(l.text, []byte(text))
}

// AwaitLog waits until some server has logged the text. It is for a decision not to act, which
// leaves no other trace.
func (g *Group) AwaitLog(text string) {
	g.t.Helper()
	for deadline := time.Now().Add(Patience); !g.logs.contain(text); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			g.t.Fatalf("no server logged %q", text)
		}
	}
}
