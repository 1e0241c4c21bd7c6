// Command interlock runs commands under distributed locks, and shows and breaks
// those locks. See docs/cli.md, or run "interlock help".
package main

import (
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/interlock/interlock/cmd/interlock/internal/job"
	"github.com/interlock/interlock/internal/engine"
)

func main() {
	job.GuardIfAsked()
	if cmd, err := rootCommand().ExecuteC(); err != nil {
		os.Exit(report(cmd, err))
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "interlock",
		Short: "Run commands under distributed locks, and see who holds them",
		Long: `Run commands under distributed locks, and see who holds them.

The locks live in ZooKeeper, etcd, Redis, Consul, PostgreSQL or MySQL. Name the
store with --store or $INTERLOCK_STORE, or start a local one with "interlock serve".`,
		Example: `  interlock serve &
  interlock run backup -- sleep 60 &
  interlock ls`,
		Version:       fmt.Sprintf("%s %s %s/%s", engine.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("interlock {{.Version}}\n")
	root.AddCommand(runCommand(), lsCommand(), breakCommand(), serveCommand(), &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(*cobra.Command, []string) { fmt.Println("interlock", root.Version) },
	})
	// By itself, cobra answers an unknown shell with its help and success.
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	return root
}
