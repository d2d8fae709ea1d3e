package main

import (
	"bufio"
	"os"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/mirror"
)

func (u user) checkVerify() {
	var pass verifyPass
	if u.expect(exitOK, "verify", "--wait", "1m", "-o", "json").decode(&pass); !pass.Passed || pass.Bytes == 0 {
		u.Errorf("got %+v", pass)
	}
	u.expect(exitFailed, "verify", "absent").mentions(`no topic "absent"`)

	watch := u.command("verify", "--interval", "1s", "--wait", "1m")
	out, err := watch.StdoutPipe()
	if err == nil {
		err = watch.Start()
	}
	if err != nil {
		u.Fatal(err)
	}
	lines := bufio.NewScanner(out)
	for _, want := range []string{"MB matched", " 0.0 MB more matched"} {
		if !lines.Scan() || !strings.Contains(lines.Text(), want) {
			u.Errorf("a pass printed %q, want %q", lines.Text(), want)
		}
	}
	if err := watch.Process.Signal(os.Interrupt); err != nil {
		u.Error(err)
	}
	if err := watch.Wait(); err != nil {
		u.Errorf("a watch whose last pass passed ended with %v", err)
	}
}

func TestVerifyListsTheWorstPartitionsFirst(t *testing.T) {
	v := mirror.Verification{Active: "east", Standby: "west", Full: true}
	for i := range int32(verifyRows) {
		v.Partitions = append(v.Partitions, mirror.Comparison{Topic: "a", Partition: i, Verdict: mirror.Behind, Detail: "lag"})
	}
	v.Partitions = append(v.Partitions,
		mirror.Comparison{Topic: "b", Verdict: mirror.Unchecked, Detail: "silence"},
		mirror.Comparison{Topic: "c", Verdict: mirror.Differs, Offset: 41, Detail: "records"})
	var p page
	verifyPage(&p, "", v)
	for _, want := range []string{"1 DIFFERENT, 1 NOT CHECKED, 20 behind.", "DETAIL\nc\t0\tDIFFERENT\t41\trecords\nb\t0\tNOT CHECKED\t-\tsilence\n", "And 2 more"} {
		if !strings.Contains(p.text.String(), want) {
			t.Errorf("%q is not in\n%s", want, &p.text)
		}
	}
}
