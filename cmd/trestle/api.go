package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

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
		// Most likely a script's unset variable, which must not reach some other gateway.
		return nil, errors.New("--api is empty; give a URL, such as " + defaultAPI)
	}
	gateway, err := f.parse(cmp.Or(f.url, os.Getenv("TRESTLE_API"), defaultAPI), "http", "https")
	if err != nil {
		return nil, err
	}
	return &operator{apiclient.New(gateway), cmd, f.json}, nil
}

// apiCommand completes cmd as one that uses the API. Each of sources offers values for one argument.
func apiCommand(cmd *cobra.Command, run func(*operator, []string) error, sources ...source) *cobra.Command {
	var flags apiFlags
	flags.add(cmd)
	cmd.Flags().StringVar(&flags.url, "api", "", "the `URL` of the gateway's HTTP listener (default TRESTLE_API, or "+defaultAPI+")")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print the answer as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o, err := flags.operator(cmd)
		if err != nil {
			return err
		}
		return run(o, args)
	}
	if cmd.Args == nil {
		cmd.Args, cmd.ValidArgsFunction = arguments(len(sources), len(sources)), completeFrom(&flags, sources)
	}
	return cmd
}

// show gets one answer, and prints it as JSON or has describe do so.
func show[T any](o *operator, route string, query url.Values, describe func(T) error) error {
	var raw json.RawMessage
	if err := o.Get(o.cmd.Context(), route, query, &raw); err != nil {
		return err
	}
	return present(o, raw, describe)
}

// change is show for a request that changes something. lister names the command that lists what it may be about.
func change[T any](o *operator, route string, request any, lister string, describe func(T) error) error {
	var raw json.RawMessage
	if err := o.Post(o.cmd.Context(), route, request, &raw); err != nil {
		return suggest(err, lister)
	}
	return present(o, raw, describe)
}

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
		return fmt.Errorf("cannot read the gateway's answer: %w; use the release that it runs", err)
	}
	return describe(answer)
}

func (o *operator) say(format string, args ...any) error {
	return display.Line(o.cmd.OutOrStdout(), format, args...)
}

func (o *operator) note(format string, args ...any) {
	_ = display.Line(o.cmd.ErrOrStderr(), format, args...) // there is nowhere left to complain
}

// A listing is one of the API's lists, and how to show it.
type listing[T any] struct {
	route string
	query url.Values
	limit int
	// headings are separated by spaces. empty is said in place of a table with no rows.
	headings, empty string
	rows            func(*display.Table, T)
}

// print follows the pages. As JSON they are joined into one.
func (l listing[T]) print(o *operator) error {
	if l.limit < 0 {
		return errors.New("--limit is negative; leave it out for no limit")
	}
	if o.json {
		return l.printJSON(o)
	}
	table, seen := display.NewTable(o.cmd.OutOrStdout(), strings.Fields(l.headings)...), false
	next, err := o.List(o.cmd.Context(), l.route, l.query, l.limit, func(raw json.RawMessage) error {
		return present(o, raw, func(item T) error {
			seen = true
			l.rows(table, item)
			return nil
		})
	})
	switch err = errors.Join(err, table.Flush()); {
	case err != nil:
	case next != "":
		o.note("There are more than these %d.", l.limit)
	case !seen && l.query.Get("search")+l.query.Get("selector")+l.query.Get("destination") != "":
		o.note("Nothing matches.")
	case !seen:
		o.note("%s", l.empty)
	}
	return err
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
	quoted, _ := json.Marshal(next) // a string cannot fail
	_, err = fmt.Fprintf(out, "%s],\"next\":%s}\n", before, display.JSON(quoted))
	return err
}

// listCommand completes cmd as one that prints a list that can be searched.
func listCommand[T any](cmd *cobra.Command, l listing[T]) *cobra.Command {
	search := cmd.Flags().String("search", "", "list only what holds this `TEXT`")
	cmd.Flags().IntVar(&l.limit, "limit", 0, "list at most `N` (default all)")
	return apiCommand(cmd, func(o *operator, _ []string) error {
		l.query = url.Values{"search": {*search}}
		if kind := cmd.Flags().Lookup("kind"); kind != nil {
			l.query.Set("kind", kind.Value.String())
		}
		return l.print(o)
	})
}
