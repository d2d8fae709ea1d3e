package main

import (
	"os"
	"testing"
)

func TestRunbooksNeedNoConfiguration(t *testing.T) {
	u := newUser(t)
	u.env = []string{configVariable + "=absent.yaml"}
	text, err := os.ReadFile("../../runbooks/disk-full.md")
	if err != nil {
		t.Fatal(err)
	}
	u.expect(exitOK, "runbook", "Disk-FULL").prints(string(text))

	var one struct{ Name, Title, Text string }
	u.expect(exitOK, "runbook", "disk-full", "-o", "json").decode(&one)
	if one.Name != "disk-full" || one.Title != "A broker's disk is full, or its object store fails" || one.Text != string(text) {
		t.Errorf("the JSON is %+v", one)
	}

	var all []struct{ Name, Title string }
	u.expect(exitOK, "runbook", "-o", "json").decode(&all)
	list, unknown := u.expect(exitOK, "runbook"), u.expect(exitUsage, "runbook", "../meteor\x1b")
	list.mentions(one.Name, one.Title)
	unknown.mentions(`"../meteor\x1b"`, one.Name)
	for _, runbook := range all {
		list.mentions(runbook.Name, runbook.Title)
		unknown.mentions(runbook.Name)
	}
	u.expect(exitUsage, "runbook", "disk-full", "salvage").mentions("at most 1")
}
