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

	in := bufio.NewReader(a.stdin)
	answer := func(question string) (string, error) {
		a.stderr.printf("\n%s ", a.stderr.paint(bold, question))
		line, err := interruptibly(ctx, func() (string, error) { return in.ReadString('\n') })
		if err != nil {
			a.stderr.printf("\n")
		}
		return strings.TrimSpace(line), err
	}
	named := false
	for _, c := range plan.Clusters {
		if !c.Request.Destroy {
			continue
		}
		named = true
		if got, err := answer(fmt.Sprintf("To destroy it, type %s:", clean(c.String()))); err != nil || got != c.String() {
			return errDeclined
		}
	}
	if named {
		return nil
	}
	if got, err := answer("Apply these changes? [y/N]"); err != nil || !strings.EqualFold(got, "y") && !strings.EqualFold(got, "yes") {
		return errDeclined
	}
	return nil
}
