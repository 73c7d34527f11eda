//go:build unix

package crashtests

import (
	"bufio"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// process is a server that can be killed and started again. The test holds its
// listener, so no other program can take the port in between.
type process struct {
	t        *testing.T
	url      string
	program  string
	config   []byte
	listener *os.File
	log      *os.File
	cmd      *exec.Cmd
}

// startProcess starts this test binary as a server.
func startProcess(t *testing.T, config serverConfig) *process {
	self, err := os.Executable()
	check(t, err)
	return startProgram(t, self, config)
}

func startProgram(t *testing.T, program string, config serverConfig) *process {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	defer listener.Close()
	p := &process{t: t, program: program, url: "http://" + listener.Addr().String()}
	p.config, err = json.Marshal(config)
	check(t, err)
	p.listener, err = listener.File()
	check(t, err)
	p.log, err = os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	p.start()
	t.Cleanup(func() {
		p.kill()
		p.listener.Close()
		p.log.Close()
	})
	return p
}

func (p *process) start() {
	p.cmd = exec.Command(p.program) //nolint:gosec // The test has built it.
	p.cmd.Env = append(os.Environ(), configVariable+"="+string(p.config), "GORACE=halt_on_error=1")
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.ExtraFiles = p.log, p.log, []*os.File{p.listener}
	_, err := p.cmd.StdinPipe() // It closes if the test dies.
	check(p.t, err)
	check(p.t, p.cmd.Start())
}

func (p *process) kill() {
	if p.cmd.ProcessState != nil {
		return
	}
	p.signal(syscall.SIGKILL)
	err := p.cmd.Wait()
	if p.cmd.ProcessState.Exited() {
		text, _ := os.ReadFile(p.log.Name())
		p.t.Errorf("a server had ended by itself: %v\n%s", err, text[max(0, len(text)-8000):])
	}
}

func (p *process) restart() {
	p.kill()
	p.start()
}

// pause stops the process for longer than any of its leases.
func (p *process) pause() {
	p.signal(syscall.SIGSTOP)
	defer p.signal(syscall.SIGCONT)
	time.Sleep(3 * lease)
}

func (p *process) signal(s syscall.Signal) { check(p.t, p.cmd.Process.Signal(s)) }

// addOutcomes counts what the server's records say became of each request or message.
func (p *process) addOutcomes(counts map[string]int) {
	log, err := os.Open(p.log.Name())
	check(p.t, err)
	defer log.Close()
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if _, rest, ok := strings.Cut(lines.Text(), `"idempotency":"`); ok {
			outcome, _, _ := strings.Cut(rest, `"`)
			counts[outcome]++
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
