package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
	"github.com/trestle-mq/trestle/internal/cli/pubsub"
)

// longestBody is MQTT's limit, and stops an endless input.
const longestBody = 256 << 20

var ownHeaders = map[string]string{
	"persistent": "use --persistent", "retain": "use --retain",
	"destination": "leave it out", "receipt": "leave it out", "content-length": "leave it out",
}

func pubCommand() *cobra.Command {
	var (
		flags   connectFlags
		headers []string
		message pubsub.Message
	)
	cmd := &cobra.Command{
		Use:   "pub URL DESTINATION [BODY]",
		Short: "Send a message",
		Long:  "Send one message, and exit 0 once the gateway has confirmed it. With no BODY, it is all of standard input.\n\n" + urlHelp,
		Example: `  trestle pub stomp://127.0.0.1 /queue/jobs hello
  trestle pub mqtt://127.0.0.1 plant/7/temp 21.5 --retain
  trestle pub stomp://127.0.0.1 /queue/jobs -H content-type:application/json < job.json
  trestle pub mqtt://127.0.0.1 plant/7/temp -- -4.5`,
		Args:              arguments(2, 3),
		ValidArgsFunction: completeURL,
		RunE: func(cmd *cobra.Command, args []string) error {
			gateway, err := flags.parse(args[0], pubsub.Schemes...)
			if err != nil {
				return err
			}
			if message.Headers, err = parseHeaders(headers); err != nil {
				return err
			}
			for _, h := range message.Headers {
				if mend, own := ownHeaders[h[0]]; own {
					return fmt.Errorf("pub sets the header %s itself; %s", h[0], mend)
				}
			}
			if message.Destination = args[1]; len(args) == 3 {
				message.Body = []byte(args[2])
			} else if message.Body, err = readBody(cmd); err != nil {
				return err
			}
			return pubsub.Publish(cmd.Context(), gateway, message)
		},
	}
	flags.add(cmd)
	cmd.Flags().StringArrayVarP(&headers, "header", "H", nil, "add a header, or an MQTT property, as `NAME:VALUE`; may be repeated")
	cmd.Flags().BoolVar(&message.Retain, "retain", false, "make it the topic's retained value; an empty body clears that")
	cmd.Flags().BoolVar(&message.Persistent, "persistent", true, "send it as persistent, or at QoS 1; --persistent=false is QoS 0")
	return cmd
}

func readBody(cmd *cobra.Command) ([]byte, error) {
	if display.IsTerminal(cmd.InOrStdin()) {
		fmt.Fprintln(cmd.ErrOrStderr(), "Type the body, and end it with Ctrl-D.")
	}
	body, err := interruptible(cmd, func() ([]byte, error) { return io.ReadAll(io.LimitReader(cmd.InOrStdin(), longestBody+1)) })
	if len(body) > longestBody {
		return nil, fmt.Errorf("standard input has more than %d MiB, which no message can hold; send less", longestBody>>20)
	}
	return body, err
}
