package deploy

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

const (
	// stopGrace is how long a process has to end on SIGTERM. It outlasts a broker's handover.
	stopGrace = 15 * time.Second
	// killWait is how long the kernel has to end one on SIGKILL.
	killWait = 10 * time.Second
)

// Kill sends SIGKILL to all at once, and returns when they are gone.
func (ps Processes) Kill() error {
	if err := ps.signal(syscall.SIGKILL); err != nil {
		return err
	}
	if left := ps.awaitGone(killWait); len(left) > 0 {
		return fmt.Errorf("%v did not end within %v of SIGKILL; look for a hung disk", left, killWait)
	}
	return nil
}

// Freeze suspends the processes. Their sockets stay open.
func (ps Processes) Freeze() error { return ps.signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (ps Processes) Thaw() error { return ps.signal(syscall.SIGCONT) }

// Wipe deletes the data folders of processes that are not running.
func (ps Processes) Wipe() error {
	if running := ps.Running(); len(running) > 0 {
		return fmt.Errorf("cannot wipe the disks of %v while they run", running)
	}
	for _, p := range ps.Where(func(p *Process) bool { return p.DataDir != "" }) {
		if err := os.RemoveAll(p.DataDir); err != nil {
			return fmt.Errorf("wipe %s: %w", p.Name, err)
		}
	}
	return nil
}

// Stop sends SIGTERM, and SIGKILL to any that outstays it. It ends the controllers and gateways first, so that nothing
// fails over or waits for a broker, and etcd and the WAN last, since the others use them as they end.
func (ps Processes) Stop() error {
	var errs []error
	for _, wave := range []Processes{ps.With(Controller, Gateway), ps.With(Broker, Mirror), ps.With(Etcd), ps.With(WAN)} {
		errs = append(errs, wave.signal(syscall.SIGTERM), wave.Thaw(), wave.awaitGone(stopGrace).Kill())
	}
	return errors.Join(errs...)
}

// StopCleanly is Stop for processes that this program started. Each must end in time, with status 0.
func (ps Processes) StopCleanly() error {
	errs := []error{ps.Stop()}
	for _, p := range ps {
		switch {
		case p.child == nil || !p.gone():
			errs = append(errs, fmt.Errorf("the exit status of %s is unknown", p.Name))
		case !p.child.state.Success():
			errs = append(errs, fmt.Errorf("no clean exit within %v of SIGTERM: %w", stopGrace, p.exitError()))
		}
	}
	return errors.Join(errs...)
}

// signal finds every process before it signals the first, so that they get it together.
func (ps Processes) signal(signal syscall.Signal) error {
	handles := make([]*os.Process, len(ps))
	for i, p := range ps {
		handles[i] = p.handle()
	}
	var errs []error
	for i, handle := range handles {
		if handle == nil {
			continue
		}
		if err := handle.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
			errs = append(errs, fmt.Errorf("signal %s (pid %d): %w", ps[i].Name, ps[i].PID, err))
		}
	}
	return errors.Join(errs...)
}

// awaitGone returns the processes that are not gone in time.
func (ps Processes) awaitGone(limit time.Duration) Processes {
	for deadline := time.Now().Add(limit); ; time.Sleep(2 * time.Millisecond) {
		ps = ps.Where(func(p *Process) bool { return !p.gone() })
		if len(ps) == 0 || time.Now().After(deadline) {
			return ps
		}
	}
}
