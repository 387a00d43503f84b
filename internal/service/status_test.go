package service

import (
	"testing"

	"skein/internal/cluster"
	"skein/internal/plan"
)

func TestAMachineWhoseMemberIsDownIsNotReady(t *testing.T) {
	status := Status{Summary: Summary{Ready: 3}, Machines: []MachineStatus{
		{Name: "control-1", Phase: cluster.Ready}, {Name: "control-2", Phase: cluster.Ready}, {Name: "web-1", Phase: cluster.Ready},
	}}
	status.refresh(map[string]plan.Condition{"control-1": plan.Healthy, "control-2": plan.Healthy, "web-1": plan.Healthy},
		cluster.Members{{Name: "control-1", Healthy: true}, {Name: "control-2"}})
	equal(t, "the machines ready", status.Ready, 2)
	for _, m := range status.Machines {
		equal(t, "whether the member of "+m.Name+" is down", m.MemberDown, m.Name == "control-2")
	}
}
