package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/trestle-mq/trestle/internal/auth"
)

func passwdCommand() *cobra.Command {
	var generate bool
	cmd := &cobra.Command{
		Use:   "passwd",
		Short: "Print a password's hash, for password_hash",
		Long: "Print the hash of a password, to use as the password_hash of a [[user]].\n" +
			"On a terminal, the command prompts for the password twice. Otherwise it reads one line from standard input.\n" +
			"With --generate, it prints a long random password and then its hash, which is much faster to check.",
		Example: `  trestle passwd
  trestle passwd < password.txt
  trestle passwd --generate`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("passwd takes no argument, because other users could see it; run it without one, and type the password")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if generate {
				password, hash := auth.Generate()
				_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s\n%s\n", password, hash)
				return err
			}
			password, err := readNewPassword(cmd)
			if err != nil {
				return err
			}
			hash, err := auth.Hash(string(password))
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), hash)
			return err
		},
	}
	cmd.Flags().BoolVar(&generate, "generate", false, "print a random password on the first line, and its hash on the second")
	return cmd
}

// readNewPassword returns a password that is not empty.
func readNewPassword(cmd *cobra.Command) ([]byte, error) {
	password, err := readPassword(cmd)
	if err == nil && len(password) == 0 {
		err = errors.New("the password is empty; type one, or pass it on standard input")
	}
	return password, err
}

func readPassword(cmd *cobra.Command) ([]byte, error) {
	if file, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		first, err := askSecret(cmd, file, "Password: ")
		if err != nil || len(first) == 0 {
			return nil, err
		}
		second, err := askSecret(cmd, file, "Again: ")
		if err == nil && !bytes.Equal(first, second) {
			err = errors.New("the two passwords differ; run the command again")
		}
		return first, err
	}
	line, err := interruptible(cmd, func() ([]byte, error) {
		return io.ReadAll(io.LimitReader(cmd.InOrStdin(), 2*auth.MaxPassword))
	})
	line = bytes.TrimPrefix(line, []byte("\ufeff"))
	line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
	if bytes.ContainsAny(line, "\r\n") {
		return nil, errors.New("standard input has more than one line; pass the password alone")
	}
	return line, err
}

func askSecret(cmd *cobra.Command, terminal *os.File, prompt string) ([]byte, error) {
	fd := int(terminal.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	fmt.Fprint(cmd.ErrOrStderr(), prompt)
	secret, err := interruptible(cmd, func() ([]byte, error) { return term.ReadPassword(fd) })
	fmt.Fprintln(cmd.ErrOrStderr())
	// After Ctrl-C the read is still waiting with the echo turned off, so the terminal must be restored here.
	return secret, errors.Join(err, term.Restore(fd, state))
}
