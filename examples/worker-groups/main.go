// Worker-groups shows an MQTT device whose orders reach two groups of STOMP workers, once for each group.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/gateway"
)

const (
	orders  = 4
	timeout = 30 * time.Second
)

func main() {
	if err := run(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// run starts a gateway of the example's own, on free ports and in a folder that it removes afterwards.
func run(out io.Writer) error {
	dir, err := os.MkdirTemp("", "worker-groups-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	cfg, err := config.Parse(filepath.Join(dir, "trestle.toml"), []byte(`listen = ["mqtt://127.0.0.1:0", "stomp://127.0.0.1:0"]`))
	if err != nil {
		return err
	}
	g, err := gateway.Start(cfg, zerolog.New(os.Stderr).Level(zerolog.WarnLevel))
	if err != nil {
		return err
	}
	return errors.Join(play(out, g.Listeners()[0].Address, g.Listeners()[1].Address), g.Stop())
}

func play(out io.Writer, mqttAddress, stompAddress string) error {
	const billingQueue, shippingQueue = "/queue/Consumer.Billing.VirtualTopic.Orders", "/queue/Consumer.Shipping.VirtualTopic.Orders"

	// A group's queue collects messages from its first subscription on, so the shipping worker may disconnect again.
	shipping, err := subscribe(stompAddress, shippingQueue)
	if err != nil {
		return err
	}
	if err := shipping.leave(); err != nil {
		return err
	}
	var billing [2]*worker
	for i := range billing {
		billing[i], err = subscribe(stompAddress, billingQueue)
		if err != nil {
			return err
		}
		defer billing[i].conn.Close()
	}

	if err := publishOrders(mqttAddress); err != nil {
		return err
	}
	fmt.Fprintf(out, "the device published %d orders\n", orders)

	for i, w := range billing {
		if err := w.work(out, fmt.Sprint("billing worker ", i+1), orders/len(billing)); err != nil {
			return err
		}
	}
	fmt.Fprintln(out, "shipping was away, and comes back")
	shipping, err = subscribe(stompAddress, shippingQueue)
	if err != nil {
		return err
	}
	return errors.Join(shipping.work(out, "shipping worker", orders), shipping.leave())
}
