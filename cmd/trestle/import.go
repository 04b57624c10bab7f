package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/importer"
	"github.com/trestle-mq/trestle/internal/importer/activemq"
	"github.com/trestle-mq/trestle/internal/importer/mosquitto"
)

func importCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import FILE",
		Short: "Translate a Mosquitto or ActiveMQ configuration",
		Long: "Translate a mosquitto.conf or an activemq.xml, with the files that it names, and print the Trestle configuration.\n" +
			"Give - to read standard input. Notes go to standard error, the most important first. What needs your decision\n" +
			"is listed in the result under unresolved, and the gateway does not start until you have removed it.",
		Example: `  trestle import /etc/mosquitto/mosquitto.conf > trestle.toml
  trestle import activemq.xml > trestle.toml`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("import takes one file, not %d; run trestle import FILE > trestle.toml", len(args))
			}
			return nil
		},
		ValidArgsFunction: cobra.FixedCompletions([]string{"conf", "xml"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE:              func(cmd *cobra.Command, args []string) error { return importConfiguration(cmd, args[0]) },
	}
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
	text, err := importer.Read(input)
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
