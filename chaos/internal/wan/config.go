package wan

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/lab"
)

const (
	// Version is the format of a Config's file.
	Version = 1
)

// Config is all that a proxy carries. Its file is JSON.
type Config struct {
	Version int `json:"version"`
	// HTTP is the address of /metrics, /healthz and the control routes.
	HTTP   string        `json:"http"`
	RTT    time.Duration `json:"rtt_ns"`
	Sites  []string      `json:"sites"`
	Routes []Route       `json:"routes"`
}

// Route is a port that leads from one site to a server at another.
type Route struct {
	Listen string `json:"listen"`
	Target string `json:"target"`
	// From is empty for an etcd member's peer port, which all sites share.
	From string `json:"from,omitempty"`
	To   string `json:"to"`
}

// Load reads and checks a Config's file.
func Load(path string) (Config, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Config{}, err
	}
	var c Config
	if err = json.Unmarshal(data, &c); err == nil {
		err = c.Check()
	}
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w; restore the file, or run `holdfast up` on a new folder", path, err)
	}
	return c, nil
}

// Check refuses, among other things, every address off loopback: the proxy has no authentication.
func (c Config) Check() error {
	if c.Version != Version {
		return fmt.Errorf("version %d is unknown, as this holdfast reads version %d", c.Version, Version)
	}
	errs := []error{CheckRTT(c.RTT), checkLoopback(c.HTTP)}
	for _, r := range c.Routes {
		errs = append(errs, checkLoopback(r.Listen), checkLoopback(r.Target))
		if r.From == r.To || !slices.Contains(c.Sites, r.To) || r.From != "" && !slices.Contains(c.Sites, r.From) {
			errs = append(errs, fmt.Errorf("the route on %s does not join two of the sites %v", r.Listen, c.Sites))
		}
	}
	return errors.Join(errs...)
}

// CheckRTT refuses a round trip that is out of range.
func CheckRTT(rtt time.Duration) error {
	if rtt < 0 || rtt > lab.MaxRTT {
		return fmt.Errorf("a round trip of %v is out of range; choose one from 0 to %v", rtt, lab.MaxRTT)
	}
	return nil
}

func checkLoopback(address string) error {
	if a, err := netip.ParseAddrPort(address); err != nil || !a.Addr().IsLoopback() {
		return fmt.Errorf("%q is not a loopback address and port, and the WAN uses no others", address)
	}
	return nil
}
