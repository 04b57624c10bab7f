package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/importer"
	"github.com/trestle-mq/trestle/internal/importer/activemq"
	"github.com/trestle-mq/trestle/internal/importer/mosquitto"
)

func importCommand() *cobra.Command {
	var state string
	var flags config.Flags
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Import a Mosquitto or ActiveMQ broker",
		Long: "Translate a mosquitto.conf or an activemq.xml, with the files that it names, and print the Trestle configuration.\n" +
			"Give - to read standard input. Notes go to standard error, the most important first. What needs your decision\n" +
			"is listed in the result under unresolved, and the gateway does not start until you have removed it.\n\n" +
			"With --state, load a stopped Mosquitto's retained messages, sessions and queued messages into an empty store,\n" +
			"whole or not at all. Give the imported configuration too, so that sessions get their owners and mounts.",
		Example: `  trestle import /etc/mosquitto/mosquitto.conf > trestle.toml
  trestle import activemq.xml > trestle.toml
  trestle import --state /var/lib/mosquitto/mosquitto.db --config trestle.toml`,
		Args: func(_ *cobra.Command, args []string) error {
			switch {
			case state != "" && len(args) > 0:
				return errors.New("--state takes no other file; import the configuration first, and name the result with --config")
			case state != "":
			case len(args) != 1:
				return fmt.Errorf("import takes one file, not %d; run trestle import FILE > trestle.toml", len(args))
			case cmp.Or(flags.Config, flags.Data, flags.Store, flags.Name) != "":
				return errors.New("--config, --data, --store and --name are for --state; to save a configuration, run trestle import FILE > trestle.toml")
			}
			return nil
		},
		ValidArgsFunction: cobra.FixedCompletions([]string{"conf", "xml"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(cmd *cobra.Command, args []string) error {
			if state != "" {
				return importState(cmd, state, flags)
			}
			return importConfiguration(cmd, args[0])
		},
	}
	cmd.Flags().StringVar(&state, "state", "", "load this mosquitto.db `FILE` into an empty store")
	cmd.Flags().StringVar(&flags.Config, "config", "", "with --state, take the store, listeners, users and bridges from this TOML `FILE`")
	cmd.Flags().StringVar(&flags.Data, "data", "", "with --state, load into this `DIR`")
	cmd.Flags().StringVar(&flags.Store, "store", "", "with --state, load into the PostgreSQL or MySQL database at this `URL`")
	cmd.Flags().StringVar(&flags.Name, "name", "", "with --state, the `NAME` of the failover group that will use the database")
	cobra.CheckErr(cmd.MarkFlagDirname("data"))
	return cmd
}

func importConfiguration(cmd *cobra.Command, path string) error {
	source, input := "standard input", cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return fmt.Errorf("%w; name a readable mosquitto.conf or activemq.xml", err)
		}
		defer file.Close()
		source, input = path, file
	}
	buffered := bufio.NewReader(input)
	start, _ := buffered.Peek(32) // A shorter file is no database, and Read reports any other failure.
	if mosquitto.IsDatabase(start) {
		return fmt.Errorf("%s has Mosquitto's state, and not its configuration; load it with trestle import --state", source)
	}
	text, err := importer.Read(buffered)
	content := strings.TrimSpace(text.Content)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", source, err)
	case content == "" && filepath.Ext(path) != ".conf":
		return fmt.Errorf("%s is empty; name a mosquitto.conf or an activemq.xml", source)
	case strings.HasPrefix(content, "<") || strings.EqualFold(filepath.Ext(path), ".xml"):
		result, err := activemq.Import(source, text)
		if err != nil {
			return err
		}
		return printImport(cmd, result)
	}
	result, err := mosquitto.Import(source, text.Content)
	if err != nil {
		return err
	}
	return printImport(cmd, result)
}

func printImport(cmd *cobra.Command, result *importer.Result) error {
	for _, note := range result.Notes() {
		fmt.Fprintln(cmd.ErrOrStderr(), note)
	}
	_, err := io.WriteString(cmd.OutOrStdout(), result.String())
	return err
}
