package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"skein/internal/service"
)

var errDeclined = errors.New("not confirmed; nothing was changed")

// canAsk fails unless there is someone to say yes.
func (a *app) canAsk(yes bool) error {
	if yes || isTerminal(a.stdin) {
		return nil
	}
	return errors.New("standard input is not a terminal, so skein can't ask before it acts; add --yes to go ahead")
}

// review shows a plan and, unless it changes nothing or yes is set, asks. Each
// cluster that would be destroyed has to be named.
func (a *app) review(ctx context.Context, plan service.Plan, full, yes bool) error {
	ask := !yes && hasChanges(plan)
	if ask && !a.stdout.terminal {
		printPlan(a.stderr, plan, full) // where the question will be
	} else {
		printPlan(a.stdout, plan, full)
	}
	if err := refusal(plan); err != nil || !ask {
		return err
	}

	named := false
	for _, c := range plan.Clusters {
		if !c.Request.Destroy {
			continue
		}
		if named = true; a.ask(ctx, fmt.Sprintf("To destroy it, type %s:", clean(c.String()))) != c.String() {
			return errDeclined
		}
	}
	if !named && !a.agrees(ctx, "Apply these changes? [y/N]") {
		return errDeclined
	}
	return nil
}

// ask returns the line that is typed, or nothing if the user ends it otherwise. A
// terminal hands over one line at a time, so no later answer is read and lost.
func (a *app) ask(ctx context.Context, question string) string {
	a.stderr.printf("\n%s ", a.stderr.paint(bold, question))
	line, err := interruptibly(ctx, func() (string, error) { return bufio.NewReader(a.stdin).ReadString('\n') })
	if err != nil {
		a.stderr.printf("\n")
		return ""
	}
	return strings.TrimSpace(line)
}

func (a *app) agrees(ctx context.Context, question string) bool {
	answer := strings.ToLower(a.ask(ctx, question))
	return answer == "y" || answer == "yes"
}
