package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

func addYes(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolP("yes", "y", false, "do not ask first")
	return cmd
}

// confirm returns nil if --yes or someone at the terminal allows the deed, which continues "This would".
func confirm(cmd *cobra.Command, format string, args ...any) error {
	if yes, _ := cmd.Flags().GetBool("yes"); yes {
		return nil
	}
	deed := display.Text(fmt.Sprintf(format, args...))
	if !display.IsTerminal(cmd.InOrStdin()) {
		return fmt.Errorf("this would %s, and there is no terminal to ask on; add --yes to go ahead", deed)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "This would %s. Go ahead? [y/N] ", deed)
	line, err := interruptible(cmd, func() ([]byte, error) { return bufio.NewReader(cmd.InOrStdin()).ReadBytes('\n') })
	if err != nil {
		fmt.Fprintln(cmd.ErrOrStderr())
		if !errors.Is(err, io.EOF) {
			return err
		}
	}
	if answer := strings.ToLower(strings.TrimSpace(string(line))); answer != "y" && answer != "yes" {
		return errors.New("nothing has changed")
	}
	return nil
}

// interruptible lets Ctrl-C end the wait for a read that cannot be cancelled.
func interruptible(cmd *cobra.Command, read func() ([]byte, error)) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-cmd.Context().Done():
		return nil, context.Cause(cmd.Context())
	}
}
