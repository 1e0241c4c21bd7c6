package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/interlock/interlock/internal/engine"
)

func breakCommand() *cobra.Command {
	var store storeFlag
	cmd := &cobra.Command{
		Use:   "break [flags] NAME",
		Short: "Remove the holders of a lock",
		Long: `Remove the present holders of the lock NAME, and say who they were.

The lock passes on at once, while they take up to a second to hear of it. Only
fencing tokens keep them apart from the next holder.`,
		Example:           "  interlock break deploy",
		ValidArgsFunction: store.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := oneName(args)
			if err != nil {
				return err
			}
			return breakLock(cmd.Context(), &store, name)
		},
	}
	store.addTo(cmd)
	return cmd
}

func breakLock(ctx context.Context, store *storeFlag, name string) error {
	c, err := store.open(ctx)
	if err != nil {
		return err
	}
	defer hangUp(c)
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	holders, err := target(c, name).Break(ctx)
	if err != nil {
		return store.failure(engine.Wrap("break", name, err))
	}
	if len(holders) == 0 {
		fmt.Printf("nobody holds %s\n", printable(name))
	}
	for _, e := range holders {
		fmt.Printf("removed %s (token %d) from %s\n", printable(e.Identity), e.Token, printable(name))
	}
	return nil
}
