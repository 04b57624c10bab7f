package brokertest

import (
	"fmt"
	"net"
	"os"
	"strings"
)

// rabbitMQScript is RabbitMQ's own script. The one that Debian puts on the PATH changes the user and the folder.
const rabbitMQScript = "/usr/lib/rabbitmq/bin/rabbitmq-server"

const rabbitMQConfig = `listeners.tcp = none
stomp.listeners.tcp.1 = %s
mqtt.listeners.tcp.1 = %s
load_definitions = %s
log.file = false
log.console = true
log.console.level = warning
`

// rabbitMQDefinitions lets Limited use every topic, since those all belong to one exchange.
// A queue whose name ends with "bounded" holds one message, and rejects any more.
const rabbitMQDefinitions = `{
	"vhosts": [{"name": "/"}],
	"users": [{"name": %[1]q, "password": %[3]q, "tags": []}, {"name": %[2]q, "password": %[3]q, "tags": []}],
	"policies": [{"vhost": "/", "name": "bounded", "pattern": "bounded$", "definition": {"max-length": 1, "overflow": "reject-publish"}}],
	"permissions": [
		{"user": %[1]q, "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"},
		{"user": %[2]q, "vhost": "/", "configure": %[4]q, "write": %[4]q, "read": %[4]q}
	]
}`

// StartRabbitMQ runs RabbitMQ, with the listeners stomp and mqtt. The caller closes it.
func StartRabbitMQ() (*Broker, error) {
	if _, err := os.Stat(rabbitMQScript); err != nil {
		return nil, fmt.Errorf("%w; install Debian's rabbitmq-server", err)
	}
	return start(&Broker{product: "RabbitMQ", portNames: []string{"stomp", "mqtt", "epmd", "distribution"}, launch: launchRabbitMQ})
}

func launchRabbitMQ(b *Broker) error {
	err := b.writeFiles(map[string]string{
		"rabbitmq.conf":    fmt.Sprintf(rabbitMQConfig, b.Addr("stomp"), b.Addr("mqtt"), b.path("definitions.json")),
		"definitions.json": fmt.Sprintf(rabbitMQDefinitions, Admin, Limited, Password, `^(`+Permitted+`|amq)\.`),
		"plugins":          "[rabbitmq_stomp,rabbitmq_mqtt].",
		"environment.conf": "",
	})
	if err != nil {
		return err
	}
	environment := []string{
		"HOME=" + b.dir,
		"ERL_EPMD_ADDRESS=" + host,
		"ERL_EPMD_PORT=" + b.port("epmd"),
		// Erlang's name server is started here, since the one that Erlang starts would outlive the test.
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		// Its syslog client opens a socket even when it is not used.
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+sbwt none +sbwtdcpu none +sbwtdio none -syslog protocol {rfc3164,udp,[{ip,{127,0,0,1}}]}",
		"RABBITMQ_DIST_PORT=" + b.port("distribution"),
		"RABBITMQ_NODENAME=test@localhost",
		"RABBITMQ_ALLOW_INPUT=1", // The script then becomes the broker, so that a signal reaches that.
		"RABBITMQ_CONF_ENV_FILE=" + b.path("environment.conf"),
		"RABBITMQ_CONFIG_FILE=" + b.path("rabbitmq.conf"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + b.path("plugins"),
		"RABBITMQ_MNESIA_BASE=" + b.path("data"),
		"RABBITMQ_LOG_BASE=" + b.dir,
	}
	if err := b.run(environment, func() bool { return accepts(b.Addr("epmd")) }, "epmd"); err != nil {
		return err
	}
	isReady := func() bool { return strings.Contains(b.Log(), "completed with") && accepts(b.Addr("stomp")) }
	return b.run(environment, isReady, rabbitMQScript, "-noinput")
}

func accepts(address string) bool {
	conn, err := net.Dial("tcp", address)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
