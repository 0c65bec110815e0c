// Command onceward places each job with its supplier once. Run it with --help, or see docs/commands.md.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"reflect"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
)

type commandLine struct {
	LogLevel  slog.Level `default:"info" placeholder:"LEVEL" help:"Log from this level up: debug, info, warn or error."`
	LogFormat string     `default:"text" enum:"text,json" help:"Log as text or json."`

	Dev      devCmd      `cmd:"" group:"Servers:" help:"Run everything on this machine, with no set-up."`
	Migrate  migrateCmd  `cmd:"" group:"Servers:" help:"Create or upgrade the schema."`
	API      apiCmd      `cmd:"" group:"Servers:" help:"Serve the HTTP API, the console and NATS intake."`
	Worker   workerCmd   `cmd:"" group:"Servers:" help:"Send jobs to suppliers. Any number may run."`
	Token    tokenCmd    `cmd:"" group:"Servers:" help:"Create, list and revoke API tokens."`
	Check    checkCmd    `cmd:"" group:"Servers:" help:"Check the configuration and the servers, and say what each supplier's settings guarantee."`
	Restored restoredCmd `cmd:"" group:"Servers:" help:"Make a restored database safe, before any worker starts."`

	Submit    submitCmd    `cmd:"" group:"Clients of the API:" help:"Submit a CSV or JSON Lines file of jobs."`
	Jobs      jobsCmd      `cmd:"" group:"Clients of the API:" help:"Read jobs and act on them."`
	Explain   explainCmd   `cmd:"" group:"Clients of the API:" help:"Tell a job's story, and the cause of each duplicate."`
	Suppliers suppliersCmd `cmd:"" group:"Clients of the API:" help:"List, pause and resume suppliers."`
	Outbox    outboxCmd    `cmd:"" group:"Clients of the API:" help:"Drain a panel's outbox table."`
}

func main() {
	// The first signal asks for an orderly end. Once it is handled, a second one ends the process at once.
	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restoreSignals)

	var line commandLine
	parser := kong.Must(&line,
		kong.Name("onceward"), kong.Description("Onceward places each job with its supplier once. Start with `onceward dev`."),
		kong.DefaultEnvars("ONCEWARD"), kong.BindTo(ctx, (*context.Context)(nil)),
		kong.TypeMapper(reflect.TypeFor[time.Time](), kong.MapperFunc(decodeTime)),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}))
	args := os.Args[1:]
	if len(args) == 0 {
		args = []string{"--help"}
	} else if args[0] == "help" {
		args = append(args[1:], "--help")
	}
	command, err := parser.Parse(args)
	if err == nil {
		err = refuseEmptyValues(command)
	}
	if err != nil {
		exit(2, fmt.Errorf("%w (--help lists the commands and flags)", err))
	}
	slog.SetDefault(slog.New(line.logHandler()))
	if err := command.Run(); err != nil {
		exit(1, err)
	}
}

// refuseEmptyValues keeps a shell variable that is unset from turning `--all --supplier "$NAME"` into every supplier.
func refuseEmptyValues(command *kong.Context) error {
	for _, step := range command.Path {
		var name string
		switch {
		case step.Flag != nil:
			name = "--" + step.Flag.Name
		case step.Positional != nil:
			name = strings.ToUpper(step.Positional.Name)
		default:
			continue
		}
		switch value := command.Value(step); value.Kind() {
		case reflect.String, reflect.Slice, reflect.Map:
			if value.Len() == 0 {
				return fmt.Errorf("%s is empty: give it a value, or leave it out", name)
			}
		}
	}
	return nil
}

// decodeTime reads a time flag. A date alone is refused, since its zone would be a guess.
func decodeTime(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("time", &text); err != nil {
		return err
	}
	parsed, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return fmt.Errorf("%q is not an RFC 3339 time, such as 2030-01-31T09:00:00Z", text)
	}
	target.Set(reflect.ValueOf(parsed))
	return nil
}

func (c *commandLine) logHandler() slog.Handler {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "json" {
		return slog.NewJSONHandler(os.Stderr, options)
	}
	return slog.NewTextHandler(os.Stderr, options)
}

func exit(status int, err error) {
	for line := range strings.SplitSeq("onceward: "+err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, harmless(strings.ReplaceAll(line, "\t", "  ")))
	}
	os.Exit(status)
}
