package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/cmd/holdfast/internal/mm2"
	"github.com/holdfast/holdfast/internal/textfile"
)

func importCommand() *cobra.Command {
	return family("import", "Turn another tool's configuration into Holdfast's",
		importMM2Command())
}

func importMM2Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mm2 FILE",
		Short: "Turn a configuration of MirrorMaker 2 into a holdfast.yaml",
		Long: `Turn one flow of an mm2.properties, or a connector's properties or JSON, into a holdfast.yaml.

Standard error lists each key that is not carried over, and why. The YAML has no secret: with --out, each
cluster's credentials go into a file beside it that only you can read. No file is ever overwritten.`,
		Example: "  holdfast import mm2 mm2.properties --out holdfast.yaml",
		Args:    oneArgument("file"),
	}
	var options mm2.Options
	flags := cmd.Flags()
	flags.StringVar(&options.Source, "source", "", "of several flows, the one from this `alias`")
	flags.StringVar(&options.Target, "target", "", "of several flows, the one to this `alias`")
	prefix := flags.String("prefix", "", "the `text` before each topic's name in the target, in place of the replication policy's")
	out := flags.String("out", "", "write this `file`, and the credentials beside it, rather than print")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if flags.Changed("out") && *out == "" {
			return usagef("--out is empty; name a file")
		}
		if options.Folder = filepath.Dir(args[0]); flags.Changed("prefix") {
			options.Prefix = prefix
		}
		var result *mm2.Result
		data, err := textfile.Read(args[0])
		if err == nil {
			result, err = mm2.Import(data, options)
		}
		if err != nil {
			return usagef("%s: %w", args[0], err)
		}
		if *out == "" {
			_, err = os.Stdout.Write(result.YAML)
		} else {
			err = writeImport(result, *out)
		}
		if err == nil {
			fmt.Fprint(os.Stderr, importReport(result, *out))
		}
		return err
	}
	return cmd
}

// writeImport writes every file or none.
func writeImport(r *mm2.Result, out string) (err error) {
	var made []string
	create := func(path string, data []byte, mode fs.FileMode) error {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s exists, so nothing was written; move it away, or give --out another folder", path)
		} else if err != nil {
			return err
		}
		made = append(made, path)
		_, err = f.Write(data)
		return errors.Join(err, f.Close())
	}
	err = create(out, r.YAML, 0o644)
	for _, c := range r.Credentials {
		if err == nil {
			err = create(filepath.Join(filepath.Dir(out), c.Name), c.Data, 0o600)
		}
	}
	if err != nil {
		for _, path := range made {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

func importReport(r *mm2.Result, out string) string {
	var p page
	for _, harmless := range []bool{true, false} {
		notes := slices.DeleteFunc(slices.Clone(r.Notes), func(n mm2.Note) bool { return n.Harmless != harmless })
		if len(notes) > 0 {
			p.line("\n%s", either(harmless, "Not needed:", "Check these, which are not carried over as they were:"))
		}
		for _, n := range notes {
			p.line("  %s\t%s\t%s", either(n.Line == 0, "default", fmt.Sprint("line ", n.Line)), n.Key, n.Why)
		}
	}
	p.line("")
	for _, c := range r.Credentials {
		if out == "" {
			p.line("The credentials on lines %s are not printed. Run this again with --out FILE, which also writes them to %s.",
				strings.Join(strings.Fields(strings.Trim(fmt.Sprint(c.Lines), "[]")), ", "), c.Name)
		} else {
			p.line("Wrote the credentials to %s.", filepath.Join(filepath.Dir(out), c.Name))
		}
	}
	if out == "" {
		out = "holdfast.yaml"
	} else {
		p.line("Wrote %s.", out)
	}
	p.line("If MirrorMaker 2 has filled %s, take that over first: see docs/mirrormaker.md. To copy from %s:", r.Target, r.Source)
	p.line("  holdfast mirror --config %s --name %s", shellWord(out), r.Worker)
	return p.aligned()
}
