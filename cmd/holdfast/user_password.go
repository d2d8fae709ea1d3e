package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/holdfast/holdfast/internal/auth"
)

// maxPasswordBytes keeps a login by PLAIN within what a broker reads before authentication.
const maxPasswordBytes = 1024

// passwordSource is where a new password comes from. It is never an argument, which others could see.
type passwordSource struct{ file, variable string }

func addPasswordFlags(cmd *cobra.Command) *passwordSource {
	s := new(passwordSource)
	cmd.Flags().StringVar(&s.file, "password-file", "", "the `file` that holds the password")
	cmd.Flags().StringVar(&s.variable, "password-env", "", "the environment `variable` that holds the password")
	return s
}

func (s *passwordSource) read(cmd *cobra.Command) (password auth.Secret, err error) {
	switch file, variable := cmd.Flags().Changed("password-file"), cmd.Flags().Changed("password-env"); {
	case file && variable:
		return "", usagef("give --password-file or --password-env, but not both")
	case file:
		if password, err = auth.SecretFile(s.file); err != nil {
			return "", usagef("--password-file: %w", err)
		}
	case variable:
		if password, err = auth.SecretEnv(s.variable); err != nil {
			return "", usagef("--password-env: %w", err)
		}
	case !isTerminal(os.Stdin):
		return "", usagef("there is no terminal to ask for the password on; give --password-file or --password-env")
	default:
		if password, err = askPassword(cmd, "Password: "); err != nil {
			return "", err
		}
		if again, err := askPassword(cmd, "Again: "); err != nil {
			return "", err
		} else if again != password {
			return "", errors.New("nothing was changed, for the two passwords differ")
		}
	}
	if password == "" || len(password) > maxPasswordBytes || strings.ContainsFunc(string(password), unicode.IsControl) {
		return "", usagef("a password has 1 to %d bytes, and no control characters", maxPasswordBytes)
	}
	return password, nil
}

func askPassword(cmd *cobra.Command, prompt string) (auth.Secret, error) {
	terminal := int(os.Stdin.Fd())
	echoing, err := term.GetState(terminal)
	if err != nil {
		return "", err
	}
	fmt.Fprint(os.Stderr, prompt)
	defer fmt.Fprintln(os.Stderr)
	var typed []byte
	done := make(chan error, 1)
	go func() {
		var err error
		typed, err = term.ReadPassword(terminal)
		done <- err
	}()
	select {
	case err := <-done:
		return auth.Secret(typed), err
	case <-cmd.Context().Done():
		return "", errors.Join(errors.New("nothing was changed"), term.Restore(terminal, echoing))
	}
}
