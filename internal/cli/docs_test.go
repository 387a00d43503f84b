package cli

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// TestDocsCoverEveryCommandAndFlag looks for a section for each command that
// names just the flags which it has.
func TestDocsCoverEveryCommandAndFlag(t *testing.T) {
	page, err := os.ReadFile("../../docs/cli.md")
	check(t, err)
	longFlag := regexp.MustCompile(`--[a-z][a-z-]*`)

	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.HasSubCommands() && cmd.Name() != "completion" {
			for _, sub := range cmd.Commands() {
				visit(sub)
			}
			return
		}
		_, section, found := strings.Cut(string(page), "\n### "+cmd.CommandPath()+"\n")
		if !found {
			t.Errorf("docs/cli.md has no section on %s", cmd.CommandPath())
			return
		}
		_, synopsis, _ := strings.Cut(section, "```\n")
		synopsis, _, _ = strings.Cut(synopsis, "```")
		documented := map[string]bool{}
		for _, flag := range longFlag.FindAllString(synopsis, -1) {
			documented[flag] = true
			if cmd.Flag(flag[2:]) == nil && cmd.Name() != "completion" {
				t.Errorf("%s has no flag %s", cmd.CommandPath(), flag)
			}
		}
		for _, flag := range longFlag.FindAllString(cmd.Flags().FlagUsages(), -1) {
			if cmd.Flag(flag[2:]) != nil && !documented[flag] {
				t.Errorf("the synopsis of %s lacks %s", cmd.CommandPath(), flag)
			}
		}
	}
	visit((&app{stdout: &stream{}, stderr: &stream{}}).root())
}
