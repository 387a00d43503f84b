//go:build machines

package rig

import (
	"fmt"
	"testing"

	"skein/internal/cluster"
	"skein/internal/host"
	"skein/internal/provider/local"
)

// Machine is one of a rig's machines. Its Shell needs no SSH, and its Stop and
// Start work the power switch.
type Machine struct {
	local.Machine
	Address string
	// Access logs in as root with KeyFile, and expects HostKey.
	Access           cluster.Access
	KeyFile, HostKey string
}

// Run runs a bash script in the machine and returns its output.
func (m *Machine) Run(t testing.TB, script string) string {
	t.Helper()
	return run(t, m.Machine, script)
}

// AddUser adds a user whom KeyFile logs in, and whose sudo wants a password.
func (m *Machine) AddUser(t testing.TB, user string) {
	t.Helper()
	m.Run(t, "user="+host.Quote(user)+`
useradd --create-home --shell /bin/bash --password '*' --groups sudo "$user"
cp -r /root/.ssh "/home/$user/"
chown -R "$user:" "/home/$user/.ssh"`)
}

// AddSudoUser adds a user whom KeyFile logs in, and whose sudo asks nothing.
func (m *Machine) AddSudoUser(t testing.TB, user string) {
	t.Helper()
	m.AddUser(t, user)
	m.Run(t, "user="+host.Quote(user)+`; echo "$user ALL=(ALL) NOPASSWD: ALL" >"/etc/sudoers.d/$user"`)
}

// MoveSSH makes sshd listen on another port, and updates Access.
func (m *Machine) MoveSSH(t testing.TB, port int) {
	t.Helper()
	m.ConfigureSSH(t, fmt.Sprintf("Port %d", port))
	m.Access.Port = port
}

// ConfigureSSH adds lines to sshd's configuration, for new connections.
func (m *Machine) ConfigureSSH(t testing.TB, lines string) {
	t.Helper()
	m.Run(t, "echo "+host.Quote(lines)+` >>/etc/ssh/sshd_config.d/10-rig.conf
systemctl reset-failed ssh
systemctl restart ssh`)
}
