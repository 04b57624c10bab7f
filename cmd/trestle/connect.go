package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/endpoint"
	"github.com/trestle-mq/trestle/internal/cli/pubsub"
)

// connectFlags are the flags of every command that talks to a gateway.
type connectFlags struct{ endpoint.Options }

func (f *connectFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.CA, "ca", "", "trust the certificate authority in this PEM `FILE`")
	cmd.Flags().StringVar(&f.Cert, "cert", "", "present the client certificate in this PEM `FILE`")
	cmd.Flags().StringVar(&f.Key, "key", "", "the PEM `FILE` with the client certificate's private key")
	cmd.Flags().DurationVar(&f.Timeout, "timeout", time.Minute, "wait at most this `TIME` for the gateway to respond; 0 means no limit")
}

func (f *connectFlags) parse(url string, schemes ...string) (*endpoint.Endpoint, error) {
	f.User, f.Password = os.Getenv("TRESTLE_USER"), os.Getenv("TRESTLE_PASSWORD")
	f.Token = strings.TrimSpace(os.Getenv("TRESTLE_TOKEN"))
	return endpoint.Parse(url, f.Options, schemes...)
}

const urlHelp = `URL starts with stomp://, mqtt://, stomp+tls://, mqtt+tls://, ws:// or wss://.
To log in, set TRESTLE_USER and TRESTLE_PASSWORD, or TRESTLE_TOKEN, or put USER:PASSWORD@ in the URL.
Over WebSocket, the command uses MQTT if the URL's path is /mqtt or DESTINATION is in
MQTT syntax. Otherwise it uses STOMP. To reach the queues and topics of JMS programs,
use stomp:// in place of openwire://.

Destinations such as /queue/jobs.eu, $queue/jobs/eu and /topic/plant.7 work over either protocol.`

func completeURL(_ *cobra.Command, args []string, _ string) (urls []string, _ cobra.ShellCompDirective) {
	if len(args) == 0 {
		for _, scheme := range pubsub.Schemes {
			urls = append(urls, scheme+"://")
		}
	}
	return urls, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

func parseHeaders(texts []string) (headers []pubsub.Header, err error) {
	for _, text := range texts {
		key, value, ok := strings.Cut(text, ":")
		if !ok {
			key, value, ok = strings.Cut(text, "=")
		}
		if !ok || key == "" {
			return nil, fmt.Errorf("--header %q lacks a name or a value; write NAME:VALUE", text)
		}
		headers = append(headers, pubsub.Header{key, strings.TrimPrefix(value, " ")})
	}
	return headers, nil
}
