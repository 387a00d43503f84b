package host_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"skein/internal/cluster"
	"skein/internal/host"
)

func TestScriptsOnThisComputer(t *testing.T) { checkShell(t, host.Exec(), t.TempDir()) }

// checkShell holds a Shell to its contract. dir is an empty folder where it runs.
func checkShell(t *testing.T, sh host.Shell, dir string) {
	text := func(t *testing.T, text string) string {
		t.Helper()
		return output(t, sh, host.Script{Text: "cd " + host.Quote(dir) + "\n" + text})
	}
	t.Run("quoted words stay text", func(t *testing.T) {
		equal(t, "words", text(t, `printf '%s\0' `+host.Quote(awkward...)), strings.Join(awkward, "\x00")+"\x00")
	})
	t.Run("input arrives whole", func(t *testing.T) {
		input := strings.Repeat("\x00\xff\r\nline", 100_000)
		if got := output(t, sh, host.Script{Text: "# é\ncat", Stdin: strings.NewReader(input)}); got != input {
			t.Errorf("%d bytes came back as %d others", len(input), len(got))
		}
		equal(t, "no input", text(t, "cat"), "")
		equal(t, "unread input", output(t, sh, host.Script{Text: "echo done", Stdin: strings.NewReader(input)}), "done\n")
	})
	t.Run("files are written when they differ", func(t *testing.T) {
		path := filepath.Join(dir, "new folder", "it's $a file")
		write := func(data string) string {
			return output(t, sh, host.Script{
				Files: []host.File{{Path: path, Mode: 0o640, Data: []byte(data)}},
				Text:  "f=" + host.Quote(path) + `; if changed /other "$f"; then echo changed; fi; stat -c %a "$f"; cat "$f"`,
			})
		}
		data := strings.Join(awkward, "\x00")
		equal(t, "a new file", write(data), "changed\n640\n"+data)
		equal(t, "the same again", write(data), "640\n"+data)
		equal(t, "an empty one", write(""), "changed\n640\n")
		equal(t, "the folder", text(t, "ls -A 'new folder'"), "it's $a file\n")
	})
	t.Run("a guard that fails keeps files unwritten", func(t *testing.T) {
		_, err := sh.Run(t.Context(), host.Script{Guard: "false", Files: []host.File{{Path: dir + "/guarded", Mode: 0o600}}})
		wantError(t, err, false, "exit status 1")
		text(t, "[[ ! -e guarded ]]")
	})
	t.Run("failures", func(t *testing.T) {
		for _, c := range []struct {
			text    string
			forUser bool
			want    string
		}{
			{"echo why >&2; exit 7", false, "work: exit status 7: why"},
			{"false; exit 0", false, "work: exit status 1"},
			{"false | true", false, "work: exit status 1"},
			{"exit 78", false, "work: exit status 78"},
			{"echo $missing", false, "missing: unbound variable"},
			{"seq 100000 >&2; exit 2", false, "exit status 2: 99981\n"},
			{"echo a\x00b", false, "NUL byte"},
			{`printf noise >&2; needs_user $'the\ncause' 'free 10% of it'`, true, "work: the cause; free 10% of it"},
			{"echo data >/dev/full", true, "disk is full"},
		} {
			_, err := sh.Run(t.Context(), host.Script{Name: "work", Text: c.text})
			wantError(t, err, c.forUser, c.want)
			if errors.Is(err, cluster.ErrUnreachable) {
				t.Errorf("%q counts as unreachable: %v", c.text, err)
			}
		}
	})
	t.Run("input that breaks is no success", func(t *testing.T) {
		broken := errors.New("broken")
		_, err := sh.Run(t.Context(), host.Script{Text: "cat", Stdin: io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken))})
		if !errors.Is(err, broken) {
			t.Errorf("got %v", err)
		}
	})
	t.Run("cancelling ends the script and its children", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		done := make(chan error, 1)
		go func() {
			_, err := sh.Run(ctx, host.Script{Text: "cd " + host.Quote(dir) + "; exec 9>lock; flock 9; sh -c 'touch started; exec sleep 600'; touch finished"})
			done <- err
		}()
		await(t, "the script to start", func() bool { return text(t, "find . -name started") != "" })
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		text(t, "flock -w 20 lock test ! -e finished")
	})
}

func TestOutputIsBounded(t *testing.T) {
	_, err := host.Exec().Run(t.Context(), host.Script{Text: fmt.Sprintf("head -c %d /dev/zero", host.MaxOutput+1)})
	wantError(t, err, false, "printed over 64 MiB")
}

func TestALoginsNoiseIsLeftOut(t *testing.T) {
	noisy := host.Exec("sh", "-c", `printf Welcome; echo warning >&2; exec "$@"`, "sh")
	equal(t, "output", output(t, noisy, host.Script{Text: "echo own"}), "own\n")
	_, err := noisy.Run(t.Context(), host.Script{Text: "echo own >&2; exit 3"})
	equal(t, "error", fmt.Sprint(err), "exit status 3: own")
}

func TestAProgramCutShortNeverRuns(t *testing.T) {
	mark := filepath.Join(t.TempDir(), "ran")
	script := host.Script{Text: "touch " + host.Quote(mark) + "\n#" + strings.Repeat("-", 100)}
	cut := host.Exec("sh", "-c", fmt.Sprintf(`head -c %d | "$@"`, len(script.Program())-50), "sh")
	_, err := cut.Run(t.Context(), script)
	wantError(t, err, false, "exit status 1")
	if _, err := os.Stat(mark); err == nil {
		t.Error("the first part of the program ran")
	}
}

func TestErrorsNeverQuoteFiles(t *testing.T) {
	secret := []byte("pa55word")
	blocked := keyFile(t, nil).File + "/below"
	_, err := host.Exec().Run(t.Context(), host.Script{Files: []host.File{{Path: blocked, Mode: 0o600, Data: secret}}})
	wantError(t, err, false, "mkdir")
	if said := []byte(err.Error()); bytes.Contains(said, secret) || bytes.Contains(said, []byte("cGE1NXdvcmQ")) {
		t.Errorf("%q shows the file's content", err)
	}
}

func TestAPrefixThatStartsNoShell(t *testing.T) {
	_, err := host.Exec("sh", "-c", "echo it is stopped >&2; exit 1").Run(t.Context(), host.Script{Name: "work"})
	wantError(t, err, false, "work: sh did not start bash: it is stopped")
}
