//go:build !linux

package local

import (
	"context"
	"errors"
	"io"

	"skein/internal/cluster"
	"skein/internal/provider"
)

var errNeedsLinux = cluster.NeedsUser(errors.New("the local provider needs Linux"),
	"run skein in a Linux virtual machine, or use the static provider")

func open(provider.Config) (provider.Provider, error) { return unsupported{}, nil }

// unsupported can make nothing, and so has nothing to list or delete.
type unsupported struct{}

func (unsupported) Catalog(context.Context) (cluster.Catalog, error) {
	return cluster.Catalog{}, errNeedsLinux
}

func (unsupported) List(context.Context) ([]cluster.Resource, error) { return nil, nil }

func (unsupported) Ensure(context.Context, provider.Spec) (provider.Progress, error) {
	return provider.Progress{}, errNeedsLinux
}

func (unsupported) Restart(context.Context, cluster.Resource) error { return errNeedsLinux }

func (unsupported) Delete(context.Context, cluster.Resource) (provider.Progress, error) {
	return provider.Progress{}, nil
}

// Prepare fails, since local machines need Linux.
func Prepare(context.Context, string, string, io.Writer) error { return errNeedsLinux }
