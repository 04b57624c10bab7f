package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

// socketVariable stands for the flag --reload-socket of serve.
const socketVariable = "TRESTLE_RELOAD_SOCKET"

func reloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reload",
		Short: "Make a running gateway read its configuration again",
		Long: `Make a running gateway read its configuration again, with the files that it names.
If the gateway refuses, nothing changes, and the command fails with the reason. It also works on a standby.`,
		Example: `  trestle reload
  trestle reload --socket /run/trestle/reload.sock`,
	}
	socket := cmd.Flags().String("socket", "", "use the gateway's --reload-socket at this `PATH`, which needs no login, instead of the API")
	apiCommand(cmd, func(o *operator, _ []string) error {
		if cmd.Flags().Changed("socket") {
			if *socket == "" {
				return errors.New("--socket is empty; give the path that the gateway has as --reload-socket")
			}
			o.Client = o.OverSocket(*socket)
		}
		return change(o, "reload", struct{}{}, "status", func(done struct {
			NeedsRestart []string `json:"needs_restart"`
		}) error {
			if len(done.NeedsRestart) > 0 {
				return o.say("Reloaded, except for these keys, which need a restart: %s.", strings.Join(done.NeedsRestart, ", "))
			}
			return o.say("Reloaded.")
		})
	})
	cmd.MarkFlagsMutuallyExclusive("api", "socket")
	return cmd
}

// listenForReloads opens a Unix socket that only this account may use. It returns nil if path is empty.
func listenForReloads(path string) (socket net.Listener, err error) {
	if path == "" {
		return socket, nil
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := net.Dial("unix", path); err == nil {
			conn.Close()
			return nil, fmt.Errorf("the reload socket %q is in use; give each gateway a path of its own", path)
		}
		// A gateway that was killed has left the file behind. If it cannot be removed, Listen fails below.
		_ = os.Remove(path)
	}
	socket, err = net.Listen("unix", path)
	if err != nil {
		return nil, fmt.Errorf("cannot open the reload socket: %w; give a short path that is free, in a folder where the gateway may write", err)
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return socket, nil
}
