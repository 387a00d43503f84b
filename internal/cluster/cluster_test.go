package cluster

import (
	"errors"
	"fmt"
	"testing"
)

func TestAUserErrorKeepsItsCauseAndRemedy(t *testing.T) {
	err := fmt.Errorf("create web-1: %w", NeedsUser(fmt.Errorf("100%% used: %w", ErrQuota), "ask %s for more", "lab"))
	if want := "create web-1: 100% used: over quota; ask lab for more"; err.Error() != want {
		t.Errorf("got %q, want %q", err, want)
	}
	if !IsUserError(err) || !errors.Is(err, ErrQuota) || IsUserError(ErrQuota) || IsUserError(nil) {
		t.Error("a user's error is not told from others, or hides its cause")
	}
}

// A subject has one step at a time, so a machine's twin must share its subject.
func TestSubjects(t *testing.T) {
	twin, network := Resource{Kind: MachineResource, Name: "web-1", ID: "7"}, Resource{Kind: SharedResource, Name: "network"}
	for _, c := range []struct {
		a, b Step
		same bool
	}{
		{Step{Machine: "web-1"}, Step{Provider: "lab", Resource: twin}, true},
		{Step{Provider: "lab", Resource: network}, Step{Provider: "far", Resource: network}, false},
		{Step{Machine: "network"}, Step{Provider: "lab", Resource: network}, false},
		{Step{Machine: "cluster"}, Step{Kind: MakeKeys}, false},
	} {
		if a, b := c.a.Subject(), c.b.Subject(); (a == b) != c.same {
			t.Errorf("the subjects are %q and %q; want same = %t", a, b, c.same)
		}
	}
}
