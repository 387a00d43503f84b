package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"skein/internal/cluster"
)

func homeFolder() (string, error)  { return folder("SKEIN_HOME", "XDG_STATE_HOME", ".local/state") }
func cacheFolder() (string, error) { return folder("SKEIN_CACHE", "XDG_CACHE_HOME", ".cache") }

// folder returns an absolute path: that in skein's own variable, or else skein's
// place in an XDG folder.
func folder(variable, xdgVariable, xdgDefault string) (string, error) {
	if dir := os.Getenv(variable); dir != "" {
		return filepath.Abs(dir)
	}
	if dir := os.Getenv(xdgVariable); filepath.IsAbs(dir) { // XDG says to ignore relative paths
		return filepath.Join(dir, "skein"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", cluster.NeedsUser(fmt.Errorf("find skein's folders: %w", err), "set HOME or %s", variable)
	}
	return filepath.Abs(filepath.Join(home, xdgDefault, "skein"))
}
