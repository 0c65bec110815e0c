package main

import (
	"os"
	"testing"
)

func TestProgramNameWhenNotInstalled(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if got := programName(); got != os.Args[0] {
		t.Errorf("outside a clone the program is %q, want it as it was started", got)
	}
	t.Chdir("../..")
	if got := programName(); got != "go run ./cmd/onceward" {
		t.Errorf("in a clone the program is %q", got)
	}
}
