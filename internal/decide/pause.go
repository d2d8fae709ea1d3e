package decide

import "time"

// Pause holds back automatic promotion until it is deleted. Elections and operators go on.
type Pause struct {
	Who string    `json:"who"`
	Why string    `json:"why"`
	At  time.Time `json:"at"`
}

// Pause reports whether automatic promotion is paused.
func (v View) Pause() (Pause, bool) {
	p, paused := v.Get(PauseKey).Value.(Pause)
	return p, paused
}

// BeginPause is for a view that has no pause.
func BeginPause(v View, p Pause) Write {
	var w Write
	w.guard(Guard{Key: PauseKey})
	w.put(PauseKey, Pause{Who: plain(p.Who), Why: plain(p.Why), At: p.At.UTC()})
	return Recorded(v, w, Entry{Action: ActionPause, Who: p.Who, Why: p.Why, At: p.At})
}

// EndPause is for a view that has one.
func EndPause(v View, who, why string, at time.Time) Write {
	var w Write
	w.guard(v.Same(PauseKey))
	w.delete(PauseKey)
	return Recorded(v, w, Entry{Action: ActionResume, Who: who, Why: why, At: at})
}
