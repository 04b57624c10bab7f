package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

func printJSON(out io.Writer, value any) error {
	var document bytes.Buffer
	encoder := json.NewEncoder(&document)
	encoder.SetEscapeHTML(false) // ">" is a wildcard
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

// moment shows one of the API's times, and nothing for its zero.
func moment(millis int64) string {
	if millis == 0 {
		return ""
	}
	return time.UnixMilli(millis).Format(time.RFC3339)
}

// age is moment as the time since.
func age(millis int64) string {
	if millis == 0 {
		return ""
	}
	return span(time.Since(time.UnixMilli(millis)))
}

func span(d time.Duration) string {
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

// subscriptions are those of a client or a session. The API lists only the first.
type subscriptions struct {
	Count int                            `json:"subscription_count"`
	First []struct{ Destination string } `json:"subscriptions"`
}

func (s subscriptions) summary() string {
	var names []string
	for _, subscription := range s.First[:min(len(s.First), 3)] {
		names = append(names, subscription.Destination)
	}
	if more := s.Count - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
