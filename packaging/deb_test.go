package main

import "testing"

func TestDebianVersion(t *testing.T) {
	for version, want := range map[string]string{
		"1.2.3":                             "1.2.3",
		"1.2.3-rc.1":                        "1.2.3~rc.1",
		"1.2.3+build-7":                     "1.2.3+build.7",
		"0.0.0-20261230010203-be6ce8+dirty": "0.0.0~20261230010203.be6ce8+dirty",
	} {
		if got := debianVersion(version); got != want {
			t.Errorf("%s: got %s, want %s", version, got, want)
		}
	}
}
