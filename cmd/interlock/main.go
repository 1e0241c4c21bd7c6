// Command interlock runs commands under distributed locks, and shows and breaks
// those locks. See docs/cli.md, or run "interlock help".
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/interlock/interlock/cmd/interlock/internal/job"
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

The locks live in ZooKeeper, etcd, Redis, Consul, PostgreSQL, MySQL or Kubernetes. Name
the store with --store or $INTERLOCK_STORE, or start a local one with "interlock serve".`,
		Example: `  interlock serve &
  interlock run backup -- sleep 60 &
  interlock ls`,
		Version:       fmt.Sprintf("%s %s %s/%s", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("interlock {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, _ error) error { return maskedFlagError(cmd, os.Args[1:]) })
	root.AddCommand(runCommand(), lsCommand(), breakCommand(), doctorCommand(), serveCommand(), &cobra.Command{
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
	// It would also quote an unknown topic, which may be a URL.
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Args = func(_ *cobra.Command, topic []string) error {
			_, _, err := root.Find(topic)
			return err
		}
	}
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
