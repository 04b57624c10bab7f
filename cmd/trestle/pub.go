package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
	"github.com/trestle-mq/trestle/internal/cli/pubsub"
)

// maxBodyBytes is MQTT's limit on a packet. It also stops the reading of an endless input.
const maxBodyBytes = 256 << 20

// reservedHeaders has the headers that pub sets itself, each with what to do instead.
var reservedHeaders = map[string]string{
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
		Long:  "Send one message, and exit with 0 once the gateway has confirmed it.\nWithout BODY, the body is read from standard input.\n\n" + urlHelp,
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
			message.Headers, err = parseHeaders(headers)
			if err != nil {
				return err
			}
			for _, h := range message.Headers {
				if fix, own := reservedHeaders[h[0]]; own {
					return fmt.Errorf("pub sets the header %s itself; %s", h[0], fix)
				}
			}
			message.Destination = args[1]
			if len(args) == 3 {
				message.Body = []byte(args[2])
			} else {
				message.Body, err = readBody(cmd)
				if err != nil {
					return err
				}
			}
			return pubsub.Publish(cmd.Context(), gateway, message)
		},
	}
	flags.add(cmd)
	cmd.Flags().StringArrayVarP(&headers, "header", "H", nil, "add a header, or an MQTT property, as `NAME:VALUE`; may be repeated")
	cmd.Flags().BoolVar(&message.Retain, "retain", false, "make the message the topic's retained value; an empty body clears the value")
	cmd.Flags().BoolVar(&message.Persistent, "persistent", true, "send a persistent message (MQTT QoS 1); --persistent=false sends a transient one (QoS 0)")
	return cmd
}

func readBody(cmd *cobra.Command) ([]byte, error) {
	if display.IsTerminal(cmd.InOrStdin()) {
		fmt.Fprintln(cmd.ErrOrStderr(), "Type the body, and end it with Ctrl-D.")
	}
	body, err := interruptible(cmd, func() ([]byte, error) { return io.ReadAll(io.LimitReader(cmd.InOrStdin(), maxBodyBytes+1)) })
	if len(body) > maxBodyBytes {
		return nil, fmt.Errorf("standard input has more than %d MiB, which is too large for a message; send less", maxBodyBytes>>20)
	}
	return body, err
}
