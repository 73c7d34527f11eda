package main

import (
	"bufio"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/belay/belay/core/rules"
)

const cardKeyVariable = "BELAY_CARD_KEY"

// cardKeys reads secrets in hex, with commas between them.
func cardKeys() (keys []*rules.CardKey, err error) {
	for text := range strings.FieldsFuncSeq(os.Getenv(cardKeyVariable), func(c rune) bool { return c == ',' }) {
		secret, err := hex.DecodeString(strings.TrimSpace(text))
		if err != nil {
			return nil, errors.New(cardKeyVariable + " is not in hex")
		}
		key, err := rules.NewCardKey(secret)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", cardKeyVariable, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func rulesHashCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "hash-cards",
		Short: "Turn card numbers into keyed hashes for a rule file",
		Long: `Reads one card number on each line of standard input, and prints their hashes, or
nothing if a line is not a card. It passes over blank lines and those that begin with "#".

` + cardKeyVariable + ` holds the secret: 32 or more random bytes, in hex. If it has several, with
commas between them, the first is used. Give the engine the same bytes.`,
		Example: "  belay rules hash-cards < stolen.txt > stolen-hashed.txt",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // Cobra's own message would repeat the number.
				return errors.New("hash-cards reads standard input, and takes no arguments")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			keys, err := cardKeys()
			if err != nil {
				return err
			}
			if len(keys) == 0 {
				return errors.New(cardKeyVariable + ` is not set; "openssl rand -hex 32" makes a secret`)
			}
			hashes, err := hashCards(keys[0], cmd.InOrStdin())
			if err == nil {
				_, err = io.WriteString(cmd.OutOrStdout(), hashes)
			}
			return err
		},
	}
}

func hashCards(key *rules.CardKey, in io.Reader) (string, error) {
	in, err := unpack(in)
	if err != nil {
		return "", err
	}
	var hashes strings.Builder
	lines := bufio.NewScanner(in)
	for n := 1; lines.Scan(); n++ {
		line := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\ufeff"))
		if line == "" || line[0] == '#' {
			continue
		}
		// Nothing can tell later that a hash is of the wrong digits.
		isForeign := func(c rune) bool { return (c < '0' || c > '9') && c != '-' && !unicode.Is(unicode.Zs, c) }
		if strings.ContainsFunc(line, isForeign) {
			return "", fmt.Errorf("line %d has more than digits, spaces and dashes", n)
		}
		hash, err := key.Hash(line)
		if err != nil {
			return "", fmt.Errorf("line %d: %w", n, err)
		}
		hashes.WriteString(hash + "\n")
	}
	return hashes.String(), lines.Err()
}
