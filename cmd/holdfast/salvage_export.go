package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/mirror"
)

const exportVersion = 1

// exportedRecord is one line of an export. JSON has each []byte in base64, and a nil one as null.
type exportedRecord struct {
	Version   int              `json:"version"`
	Topic     string           `json:"topic"`
	Partition int32            `json:"partition"`
	Offset    stream.Offset    `json:"offset"`
	Epoch     stream.Epoch     `json:"epoch"`
	Term      stream.Term      `json:"term"`
	Region    string           `json:"region"`
	Timestamp int64            `json:"timestamp"`
	Key       []byte           `json:"key"`
	Value     []byte           `json:"value"`
	Headers   []exportedHeader `json:"headers"`
	// Transaction is aborted or undecided, or else left out.
	Transaction string `json:"transaction,omitempty"`
}

type exportedHeader struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
}

func salvageExportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "export TOPIC FILE", Short: "Write a topic's stranded records to a new file, as JSON lines"}
	output := addOutputFlag(cmd)
	tails := cmd.Flags().Bool("tails", false, "write all that brokers have set aside instead, acknowledged or not")
	onSelection(cmd, func(s salvager, sel mirror.Selection) error {
		if err := mayOperate(cmd); err != nil {
			return err
		}
		read := s.Export
		if *tails {
			read = s.ExportTails
		}
		path := cmd.Flags().Arg(1)
		records, err := writeExport(path, func(each func(mirror.StrandedRecord) error) error { return read(cmd.Context(), sel, each) })
		if err != nil {
			return err
		}
		return output.print(map[string]any{"file": path, "records": records}, func(p *page) {
			p.line("Wrote %s to %s. Keys, values and headers are in base64.", recordCount(records), graphic(shellWord(path)))
		})
	})
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 2 || args[0] == "" || args[1] == "" {
			return errors.New("give a topic, and the file to write")
		}
		return nil
	}
	return cmd
}

// writeExport leaves a whole file, or none.
func writeExport(path string, read func(each func(mirror.StrandedRecord) error) error) (records int64, err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return 0, fmt.Errorf("%q exists, and is left as it is; name a new file", path)
	} else if err != nil {
		return 0, err
	}
	buffered := bufio.NewWriter(file)
	lines := json.NewEncoder(buffered)
	err = read(func(r mirror.StrandedRecord) error {
		line := exportedRecord{
			Version: exportVersion, Topic: r.Topic, Partition: r.Index, Offset: r.Offset, Epoch: r.Epoch, Term: r.Term(),
			Region: r.Region, Timestamp: r.Timestamp, Key: r.Key, Value: r.Value, Headers: []exportedHeader{},
		}
		if r.Uncommitted() {
			line.Transaction = string(r.Outcome)
		}
		for key, value := range r.Headers.All() {
			line.Headers = append(line.Headers, exportedHeader{[]byte(key), value})
		}
		records++
		return lines.Encode(line)
	})
	if err == nil {
		err = errors.Join(buffered.Flush(), file.Sync())
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return 0, errors.Join(err, os.Remove(path))
	}
	return records, nil
}
