package main

import (
	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
)

type retained struct {
	Topic string
	// Size is that of the body. A gateway of the first release does not give it.
	Size               *int64
	Timestamp, Expires int64
	Copy               bool
}

func retainedCommand() *cobra.Command {
	return listCommand(&cobra.Command{
		Use:   "retained",
		Short: "List the topics that have a retained value",
		Long: "List the topics that have a retained value, with the size of each value's body.\n" +
			"To print the values, use 'trestle sub --retained'. To clear one, use 'trestle pub --retain' with an empty body.",
		Example: `  trestle retained
  trestle retained --search plant/7`,
	}, listing[retained]{
		route: "retained", empty: "There are no retained values.", headings: "TOPIC SIZE AGE EXPIRES ORIGIN",
		rows: func(t *display.Table, r retained) {
			size := "-"
			if r.Size != nil {
				size = byteSize(*r.Size)
			}
			t.Row(r.Topic, size, age(r.Timestamp), formatTime(r.Expires), either(r.Copy, "bridge", "here"))
		},
	})
}
