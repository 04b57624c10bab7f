package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

func printJSON(out io.Writer, value any) error {
	var document bytes.Buffer
	encoder := json.NewEncoder(&document)
	encoder.SetEscapeHTML(false) // The wildcard ">" should stay readable.
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(out, display.JSON(document.Bytes()))
	return err
}

func messages(count int64) string {
	if count == 1 {
		return "1 message"
	}
	return fmt.Sprint(count, " messages")
}

func byteSize(n int64) string {
	if n < 1024 {
		return fmt.Sprint(n, "B")
	}
	size, units := float64(n)/1024, "KMGTPE"
	for size >= 1024 {
		size, units = size/1024, units[1:]
	}
	return fmt.Sprintf("%.1f%ciB", size, units[0])
}

// formatTime formats a time of the API, which is in milliseconds since 1970. It returns "" for 0.
func formatTime(millis int64) string {
	if millis == 0 {
		return ""
	}
	return time.UnixMilli(millis).Format(time.RFC3339)
}

// age formats how long ago a time of the API was. It returns "" for 0.
func age(millis int64) string {
	if millis == 0 {
		return ""
	}
	return formatDuration(time.Since(time.UnixMilli(millis)))
}

func formatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	if d >= 2*day {
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	}
	return max(d, 0).Round(time.Second).String()
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

// subscriptions describes the subscriptions of a client or a session. The API lists only the first few.
type subscriptions struct {
	Count int                                    `json:"subscription_count"`
	First []struct{ Destination, Denied string } `json:"subscriptions"`
}

func (s subscriptions) summary() string {
	var names []string
	for _, subscription := range s.First[:min(len(s.First), 3)] {
		names = append(names, subscription.Destination+either(subscription.Denied == "", "", " (denied)"))
	}
	if more := s.Count - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}

func addYes(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolP("yes", "y", false, "do not ask for confirmation")
	return cmd
}

// confirm returns nil if --yes was given, or if the user at the terminal agrees. The formatted text must continue the
// words "This would".
func confirm(cmd *cobra.Command, format string, args ...any) error {
	if yes, _ := cmd.Flags().GetBool("yes"); yes {
		return nil
	}
	action := display.Text(fmt.Sprintf(format, args...))
	if !display.IsTerminal(cmd.InOrStdin()) {
		return fmt.Errorf("this would %s, and there is no terminal to ask for confirmation; add --yes to go ahead", action)
	}
	agrees, err := askYesOrNo(cmd, "This would "+action+". Go ahead?")
	if err == nil && !agrees {
		return errors.New("nothing has changed")
	}
	return err
}

// askYesOrNo asks a question on the terminal. Any answer but yes counts as no.
func askYesOrNo(cmd *cobra.Command, question string) (bool, error) {
	fmt.Fprint(cmd.ErrOrStderr(), question, " [y/N] ")
	line, err := interruptible(cmd, func() ([]byte, error) { return bufio.NewReader(cmd.InOrStdin()).ReadBytes('\n') })
	if err != nil {
		fmt.Fprintln(cmd.ErrOrStderr())
		if !errors.Is(err, io.EOF) {
			return false, err
		}
	}
	answer := strings.ToLower(strings.TrimSpace(string(line)))
	return answer == "y" || answer == "yes", nil
}

// interruptible runs a read that cannot be cancelled, and stops waiting for it at Ctrl-C.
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
