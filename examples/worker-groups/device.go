package main

import (
	"errors"
	"fmt"

	mqtt "github.com/eclipse/paho.mqtt.golang"
)

// publishOrders is the device. At QoS 1, an order is on disk for every group once it is confirmed.
func publishOrders(address string) error {
	device := mqtt.NewClient(mqtt.NewClientOptions().AddBroker("tcp://" + address).SetClientID("till-7"))
	if err := wait(device.Connect()); err != nil {
		return err
	}
	defer device.Disconnect(250)
	for n := 1; n <= orders; n++ {
		if err := wait(device.Publish("VirtualTopic/Orders", 1, false, fmt.Sprint("order ", n))); err != nil {
			return err
		}
	}
	return nil
}

func wait(token mqtt.Token) error {
	if !token.WaitTimeout(timeout) {
		return errors.New("the gateway did not answer the device")
	}
	return token.Error()
}
