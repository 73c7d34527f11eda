package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// process is a server's program, which runs in dir. What it prints goes to the file
// "log" there.
type process struct {
	dir    string
	cmd    *exec.Cmd
	exited chan struct{}
}

// launch starts cmd, and waits until its log has one of the ready texts.
func (p *process) launch(cmd *exec.Cmd, ready ...string) error {
	logFile, err := os.OpenFile(filepath.Join(p.dir, "log"), os.O_CREATE|os.O_TRUNC|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer logFile.Close()
	cmd.Dir = p.dir
	cmd.Stdout, cmd.Stderr = logFile, logFile
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // It only ever ends by a signal, or with the reason in its log.
		close(exited)
	}()
	// The log says when this process has its ports, and no one else's is asked.
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		log, _ := os.ReadFile(logFile.Name())
		if slices.ContainsFunc(ready, func(text string) bool { return strings.Contains(string(log), text) }) {
			return nil
		}
		if !p.running() || time.Now().After(deadline) {
			return fmt.Errorf("%s did not start:\n%s", cmd.Args[0], log)
		}
	}
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

// endOfLog returns the last lines that the process printed.
func (p *process) endOfLog() string {
	const kept = 10
	log, _ := os.ReadFile(filepath.Join(p.dir, "log"))
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return strings.Join(lines[max(0, len(lines)-kept):], "\n")
}

// Kill ends the process with SIGKILL, and waits until it has gone.
func (p *process) Kill() { p.stop(os.Kill) }

// stop sends the process a signal, and waits until it has gone.
func (p *process) stop(signal os.Signal) {
	if !p.running() {
		return
	}
	if err := p.cmd.Process.Signal(signal); err != nil {
		_ = p.cmd.Process.Kill() // It has just ended, or the system has no such signal.
	}
	<-p.exited
}

// onFreePort calls start with a free port, and returns the port with which it succeeded.
// It tries a few, because another process can take a port before the server does.
func onFreePort(t T, start func(port string) error) string {
	t.Helper()
	var err error
	for range 5 {
		port := freePort(t)
		err = start(port)
		if err == nil {
			return port
		}
	}
	t.Fatalf("%v", err)
	return ""
}

// serverDir returns a new folder that a [serverCommand] can write to. It is not
// t.TempDir, which no other user can reach.
func serverDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "belay-server-")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	if os.Geteuid() == 0 {
		must(t, os.Chown(dir, nobody, nobody))
	}
	return dir
}

// nobody is the user and the group of a server that refuses to run as root.
const nobody = 65534

// serverCommand is [exec.Command] in dir, for a program that refuses to run as root.
func serverCommand(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	dropRoot(cmd)
	return cmd
}

// runToEnd runs a command that prepares a server's files.
func runToEnd(t T, cmd *exec.Cmd) {
	t.Helper()
	if printed, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, printed)
	}
}

// needProgram ends a test if the program is not on the PATH.
func needProgram(t T, name string) {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		Absent(t, name, err)
	}
}
