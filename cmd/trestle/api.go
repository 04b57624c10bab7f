package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/apiclient"
	"github.com/trestle-mq/trestle/internal/cli/display"
)

const defaultAPI = "http://127.0.0.1:8161"

// An operator is one run of a command that uses the API.
type operator struct {
	*apiclient.Client
	cmd  *cobra.Command
	json bool
}

type apiFlags struct {
	connectFlags
	url  string
	json bool
}

func (f *apiFlags) operator(cmd *cobra.Command) (*operator, error) {
	if cmd.Flags().Changed("api") && f.url == "" {
		// This is probably an unset variable in a script. Falling back to the default could reach the wrong gateway.
		return nil, errors.New("--api is empty; give a URL, such as " + defaultAPI)
	}
	gateway, err := f.parse(cmp.Or(f.url, os.Getenv("TRESTLE_API"), defaultAPI), "http", "https")
	if err != nil {
		return nil, err
	}
	return &operator{apiclient.New(gateway), cmd, f.json}, nil
}

// apiCommand turns cmd into a command that uses the API. Each of sources provides the shell completions of one
// argument.
func apiCommand(cmd *cobra.Command, run func(*operator, []string) error, sources ...source) *cobra.Command {
	var flags apiFlags
	flags.add(cmd)
	cmd.Flags().StringVar(&flags.url, "api", "", "the `URL` of the gateway's HTTP listener (default TRESTLE_API, or "+defaultAPI+")")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print JSON instead of text")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o, err := flags.operator(cmd)
		if err != nil {
			return err
		}
		return run(o, args)
	}
	if cmd.Args == nil {
		cmd.Args = arguments(len(sources), len(sources))
		cmd.ValidArgsFunction = completeFrom(&flags, sources)
	}
	return cmd
}

// show calls a route and prints its response, either as JSON or by calling describe.
func show[T any](o *operator, route string, query url.Values, describe func(T) error) error {
	var raw json.RawMessage
	if err := o.Get(o.cmd.Context(), route, query, &raw); err != nil {
		return err
	}
	return present(o, raw, describe)
}

// change is show for a request that changes something. If the subject is not found, the error points to the command
// lister.
func change[T any](o *operator, route string, request any, lister string, describe func(T) error) error {
	var raw json.RawMessage
	if err := o.Post(o.cmd.Context(), route, request, &raw); err != nil {
		return suggest(err, lister)
	}
	return present(o, raw, describe)
}

// suggest adds to a "not found" error the command that lists what does exist.
func suggest(err error, lister string) error {
	if errors.Is(err, apiclient.ErrNotFound) {
		return fmt.Errorf("%w; see 'trestle %s'", err, lister)
	}
	return err
}

func present[T any](o *operator, raw json.RawMessage, describe func(T) error) error {
	if o.json {
		return printJSON(o.cmd.OutOrStdout(), raw)
	}
	var answer T
	if err := json.Unmarshal(raw, &answer); err != nil {
		return fmt.Errorf("cannot read the gateway's response: %w; use the same version of trestle as the gateway", err)
	}
	return describe(answer)
}

// say prints a line of the result on standard output.
func (o *operator) say(format string, args ...any) error {
	return display.Line(o.cmd.OutOrStdout(), format, args...)
}

// note prints a remark on standard error. It ignores a failure, since there is nowhere to report it.
func (o *operator) note(format string, args ...any) {
	_ = display.Line(o.cmd.ErrOrStderr(), format, args...)
}

// A listing describes one of the API's lists, and how to print it.
type listing[T any] struct {
	route string
	query url.Values
	limit int
	// headings are separated by spaces. The text empty is printed instead of a table that has no rows.
	headings, empty string
	rows            func(*display.Table, T)
	// sinceStart names the columns that began at the gateway's start, with their verb. It may be empty.
	sinceStart string
	// progress shows how many entries the gateway has looked at.
	progress display.Progress
}

// print prints every page of the list. In JSON, the pages are joined into one.
func (l listing[T]) print(o *operator) error {
	if l.limit < 0 {
		return errors.New("--limit is negative; leave it out for no limit")
	}
	if o.json {
		return l.printJSON(o)
	}
	table, seen := display.NewTable(o.cmd.OutOrStdout(), strings.Fields(l.headings)...), false
	next, err := o.Search(o.cmd.Context(), l.route, l.query, l.limit, func(raw json.RawMessage) error {
		return present(o, raw, func(item T) error {
			seen = true
			l.rows(table, item)
			return nil
		})
	}, l.progress.Set)
	l.progress.Clear()
	err = errors.Join(err, table.Flush())
	if seen && l.sinceStart != "" {
		o.note("%s only what has happened since the gateway's start.", l.sinceStart)
	}
	switch {
	case err != nil:
		return err
	case next != "":
		o.note("There are more; only the first %d are shown.", l.limit)
	case !seen && l.query.Get("search")+l.query.Get("selector")+l.query.Get("body")+l.query.Get("destination") != "":
		o.note("Nothing matches.")
	case !seen:
		o.note("%s", l.empty)
	}
	return nil
}

func (l listing[T]) printJSON(o *operator) error {
	const opening = `{"items":[`
	out, before := o.cmd.OutOrStdout(), opening
	next, err := o.List(o.cmd.Context(), l.route, l.query, l.limit, func(raw json.RawMessage) error {
		_, err := fmt.Fprint(out, before, display.JSON(raw))
		before = ","
		return err
	})
	if err != nil {
		return err
	}
	if before != opening {
		before = ""
	}
	quoted, _ := json.Marshal(next) // Encoding a string cannot fail.
	_, err = fmt.Fprintf(out, "%s],\"next\":%s}\n", before, display.JSON(quoted))
	return err
}

// listCommand turns cmd into a command that prints a searchable list.
func listCommand[T any](cmd *cobra.Command, l listing[T]) *cobra.Command {
	search := cmd.Flags().String("search", "", "list only entries that contain this `TEXT`, or match it as a pattern")
	cmd.Flags().IntVar(&l.limit, "limit", 0, "list at most `N` entries (default all)")
	return apiCommand(cmd, func(o *operator, _ []string) error {
		l.query = url.Values{"search": {*search}}
		for _, key := range []string{"kind", "sort", "reverse"} {
			if cmd.Flags().Changed(key) {
				l.query.Set(key, cmd.Flags().Lookup(key).Value.String())
			}
		}
		return l.print(o)
	})
}

// addSort gives a listCommand the flags that have the gateway sort its list.
func addSort(cmd *cobra.Command) {
	cmd.Flags().String("sort", "", "sort by this `KEY`: name, depth, age or rate")
	cmd.Flags().Bool("reverse", false, "reverse the order")
	keys := cobra.FixedCompletions([]string{"name", "depth", "age", "rate"}, cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("sort", keys))
}

const (
	completionTimeout = 2 * time.Second
	maxCompletions    = 1000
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
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		from := sources[len(args)]
		query := url.Values{"kind": {from.kind}}
		// The API's search does not cover IDs.
		if from.field != "id" {
			query.Set("search", typed)
		}
		// If the gateway cannot be reached, there are simply no completions.
		_, _ = o.List(ctx, from.route, query, maxCompletions, func(raw json.RawMessage) error {
			var item map[string]any
			err := json.Unmarshal(raw, &item)
			value, _ := item[from.field].(string)
			if !strings.HasPrefix(value, typed) {
				value = strings.TrimPrefix(value, "/queue/")
			}
			protocol, _ := item["protocol"].(string)
			isBroker := from.route == "bridges" && !isGatewayProtocol(protocol) // Only a gateway can be forgotten.
			if value != "" && !isBroker && strings.HasPrefix(value, typed) && isSafeToComplete(value) {
				values = append(values, value)
			}
			return err
		})
		slices.Sort(values)
		return slices.Compact(values), cobra.ShellCompDirectiveNoFileComp
	}
}

// isSafeToComplete reports whether a name, which any client may have chosen, is safe to pass to a terminal and to a
// shell's completion script.
func isSafeToComplete(value string) bool {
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
