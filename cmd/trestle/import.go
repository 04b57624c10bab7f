package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/importer/activemq"
)

func importCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import FILE.xml",
		Short: "Translate an ActiveMQ configuration",
		Long: "Translate an activemq.xml, or a part of one, and print the Trestle configuration. Give - to read standard input.\n" +
			"Settings that have no equivalent, or that need a decision from you, are listed on standard error.",
		Example: "  trestle import activemq.xml > trestle.toml",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("import takes one file, not %d; run trestle import activemq.xml > trestle.toml", len(args))
			}
			return nil
		},
		ValidArgsFunction: cobra.FixedCompletions([]string{"xml"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(cmd *cobra.Command, args []string) error {
			source, input := "standard input", cmd.InOrStdin()
			if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return fmt.Errorf("%w; name a readable activemq.xml", err)
				}
				defer file.Close()
				source, input = args[0], file
			}
			toml, notes, err := activemq.Import(input)
			if err != nil {
				return errors.New(withLocation(source, err.Error()))
			}
			for _, note := range notes {
				fmt.Fprintln(cmd.ErrOrStderr(), withLocation(source, note))
			}
			_, err = io.WriteString(cmd.OutOrStdout(), toml)
			return err
		},
	}
}

// withLocation starts a message with file:line, which editors can jump to.
func withLocation(file, message string) string {
	if rest, ok := strings.CutPrefix(message, "line "); ok {
		return file + ":" + rest
	}
	return file + ": " + message
}
