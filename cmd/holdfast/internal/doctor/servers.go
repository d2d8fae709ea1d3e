package doctor

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/serve"
	"github.com/holdfast/holdfast/internal/vitals"
	"github.com/holdfast/holdfast/regions"
)

// visit is all that one server answered.
type visit struct {
	regions.Server
	// knocks are in the order of its listeners.
	knocks []knock
	// vitals is nil if it gave none, or was not asked. They were taken between asked and answered.
	vitals          *vitals.Report
	refusal         error
	asked, answered time.Time
}

func (e *exam) pay(ctx context.Context, v *visit) {
	var addresses []string
	for _, l := range v.Listeners {
		addresses = append(addresses, l.Address)
	}
	var knocking sync.WaitGroup
	defer knocking.Wait()
	knocking.Go(func() { v.knocks = knockAll(ctx, addresses, e.topology.Security != nil) })
	if e.unknown {
		return
	}
	caller := serve.NewCaller(e.topology.Identity())
	defer caller.Close()
	// The second answer has no handshake in its round trip, so it tells the time better.
	for range 2 {
		report, asked := new(vitals.Report), time.Now()
		if err := caller.Ask(ctx, v.HTTP, vitals.Path, nil, report); err != nil {
			if v.vitals == nil {
				v.refusal = err
			}
			return
		}
		v.vitals, v.asked, v.answered = report, asked, time.Now()
	}
}

func (v *visit) host() string { return hostOf(v.HTTP) }

// down reports whether no address of the server's answers.
func (v *visit) down() bool {
	return !slices.ContainsFunc(v.knocks, func(k knock) bool { return k.fault == "" })
}

// own is nil unless the vitals are this very server's.
func (v *visit) own(group string) *vitals.Report {
	if v.vitals == nil || v.vitals.Group != group || v.vitals.Name != v.Name {
		return nil
	}
	return v.vitals
}

const strangerRemedy = "give every server this same file, and check its --name and any proxy before it"

func (e *exam) judgeServer(v *visit) {
	var faults []knock
	places := map[string][]string{}
	sound := true
	for i, k := range v.knocks {
		if len(k.chain) > 0 {
			if name := k.chain[0].Subject.CommonName; !e.mayAnswer(name, v, k.address) {
				k.fault, k.remedy = fmt.Sprintf("answers with the certificate of %.64q", name), strangerRemedy
			} else if !e.judgePresented(name, k, e.authorities.servers, x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth) {
				sound = false
			}
		}
		if k.fault == "" && k.address == v.HTTP && sound {
			k.fault, k.remedy = v.httpFault(e.topology.Group)
		}
		if k.fault != "" && places[k.fault] == nil {
			faults = append(faults, k)
		}
		places[k.fault] = append(places[k.fault], v.Listeners[i].Key+" "+k.address)
	}
	if r := v.own(e.topology.Group); r != nil {
		e.judgeList(v.Name, r)
	}
	for _, k := range faults {
		e.add(Failure, Reach, v.Name, k.remedy, "%s (%s)", k.fault, strings.Join(places[k.fault], ", "))
	}
	if len(faults) == 0 {
		e.ok(Reach, v.Name, "answers (%s)", strings.Join(places[""], ", "))
	}
}

// judgeList finds a server that does not go by this file.
func (e *exam) judgeList(name string, r *vitals.Report) {
	switch {
	case r.Unapplied != "":
		e.add(Warning, File, name, "see docs/operations.md on adding and removing servers", "%.500q", r.Unapplied)
	case r.List != "" && r.List != e.topology.ListDigest():
		e.add(Warning, File, name, "give every host the same file; servers take it up within 2 s", "its file lists other servers than this one")
	}
}

// mayAnswer allows for a load balancer, which may lead to any of the gateways that share its address.
func (e *exam) mayAnswer(name string, v *visit, address string) bool {
	other, err := e.topology.Gateway(name)
	return name == v.Name || err == nil && other.Address == address
}

// httpFault is for an http address that takes connections.
func (v *visit) httpFault(group string) (fault, remedy string) {
	var refusal *serve.Refusal
	switch {
	case v.vitals != nil && v.own(group) == nil:
		return fmt.Sprintf("answers as %.64q of the group %.64q", v.vitals.Name, v.vitals.Group), strangerRemedy
	case v.refusal == nil:
		return "", ""
	case errors.Is(v.refusal, context.DeadlineExceeded):
		return "accepts connections, and says nothing", silentRemedy
	case errors.As(v.refusal, &refusal) && (refusal.Status == http.StatusUnauthorized || refusal.Status == http.StatusForbidden):
		return fmt.Sprintf("refuses you: %.200q", refusal.Message), "give the server this file and the same users' authority, and restart it"
	}
	return fmt.Sprintf("does not answer as Holdfast does: %.200q", v.refusal.Error()), "check that the server runs on this same file, with or without `security:`, or find what else has the port"
}
