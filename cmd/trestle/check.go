package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/config"
)

func checkCommand() *cobra.Command {
	var flags config.Flags
	cmd := &cobra.Command{
		Use:     "check --config FILE",
		Short:   "Validate a configuration",
		Long:    "Validate a configuration file, together with any TRESTLE_* environment variables.\nThe exit code is 0 if 'trestle serve' would accept it.",
		Example: "  trestle check --config trestle.toml",
		Args:    onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			file := cmp.Or(flags.Config, os.Getenv("TRESTLE_CONFIG"))
			if file == "" {
				return errors.New("there is no file to check; name one with --config FILE")
			}
			cfg, err := config.Load(flags, os.Getenv)
			if err != nil {
				return err
			}
			if _, err := cfg.ReadFiles(); err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), file+" is valid")
			return err
		},
	}
	cmd.Flags().StringVar(&flags.Config, "config", "", "the TOML `FILE` to validate")
	return cmd
}
