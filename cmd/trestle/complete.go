package main

import (
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

const (
	completionPatience = 2 * time.Second
	mostCompletions    = 1000
)

// A source is a field of one of the API's lists, whose values complete an argument.
type source struct{ route, kind, field string }

var (
	queues       = source{"destinations", "queue", "name"}
	destinations = source{"destinations", "", "name"}
)

func completeFrom(flags *apiFlags, sources []source) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (values []string, _ cobra.ShellCompDirective) {
		o, err := flags.operator(cmd)
		if err != nil || len(args) >= len(sources) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
		defer cancel()
		from := sources[len(args)]
		query := url.Values{"kind": {from.kind}}
		if from.field != "id" { // no search looks at it
			query.Set("search", typed)
		}
		// A gateway that is away just offers nothing.
		_, _ = o.List(ctx, from.route, query, mostCompletions, func(raw json.RawMessage) error {
			var item map[string]any
			err := json.Unmarshal(raw, &item)
			value, _ := item[from.field].(string)
			if !strings.HasPrefix(value, typed) {
				value = strings.TrimPrefix(value, "/queue/")
			}
			if value != "" && strings.HasPrefix(value, typed) && isInert(value) {
				values = append(values, value)
			}
			return err
		})
		slices.Sort(values)
		return slices.Compact(values), cobra.ShellCompDirectiveNoFileComp
	}
}

// isInert reports whether a name, which any client may have chosen, is safe to hand to a terminal and a shell's completion script.
func isInert(value string) bool {
	return display.Text(value) == value && !strings.ContainsAny(value, "$`\\\"'();&|<!")
}

// repeatArgument lets a command take its one argument any number of times, and completes each with the values not yet given.
func repeatArgument(cmd *cobra.Command) *cobra.Command {
	completeFirst := cmd.ValidArgsFunction
	cmd.Args = cobra.ArbitraryArgs
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		values, directive := completeFirst(cmd, nil, typed)
		return slices.DeleteFunc(values, func(value string) bool { return slices.Contains(args, value) }), directive
	}
	return cmd
}
