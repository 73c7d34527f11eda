package rulefile

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/rules"
)

// live is an engine on rules.yaml in a folder of its own, with a fake clock.
type live struct {
	t       *testing.T
	dir     string
	watcher *Watcher
	engine  *rules.Engine
	log     bytes.Buffer
	edits   int64
}

func withLive(t *testing.T, test func(*live)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(&live{t: t, dir: t.TempDir()}) })
}

func (l *live) path(name string) string { return filepath.Join(l.dir, name) }

// write writes in place. The file system's clock may not have moved since the last edit.
func (l *live) write(name, text string) {
	write(l.t, l.path(name), text)
	l.edits++
	must(l.t, os.Chtimes(l.path(name), time.Time{}, time.Unix(l.edits, 0)))
}

func (l *live) replace(name, text string) {
	l.write("next", text)
	must(l.t, os.Rename(l.path("next"), l.path(name)))
}

func (l *live) start() {
	var err error
	l.watcher, err = Watch(l.path("rules.yaml"), WithLogger(slog.New(slog.NewTextHandler(&l.log, nil))))
	must(l.t, err)
	l.t.Cleanup(func() { l.watcher.Close() })
	l.engine = rules.NewEngine(l.watcher, rules.WithTTL(time.Hour))
	l.denied()
}

func (l *live) denied() (accounts string) {
	for _, account := range []string{"ann", "bob", "eve"} {
		if !l.engine.Check(l.t.Context(), rules.Request{Account: account, IP: netip.MustParseAddr("10.9.9.9")}).Allowed {
			accounts += " " + account
		}
	}
	return strings.TrimSpace(accounts)
}

// want waits under a second, and checks who is denied and whether the edit was refused.
func (l *live) want(denied string, refused bool) {
	l.t.Helper()
	time.Sleep(900 * time.Millisecond)
	if got, err := l.denied(), l.watcher.Err(); got != denied || (err != nil) != refused {
		l.t.Fatalf("%q are denied, want %q; the error is %v", got, denied, err)
	}
}

func denying(accounts ...string) string {
	text := []byte("deny:\n")
	for _, a := range accounts {
		text = fmt.Appendf(text, "  - id: %s\n    accounts:\n      - %[1]s\n", a)
	}
	return string(text)
}

const fromList = "deny: [{id: a, accounts: {file: list.txt}}]\n"

func TestEditsApply(t *testing.T) {
	withLive(t, func(l *live) {
		l.write("rules.yaml", denying("ann"))
		l.start()
		for _, accounts := range []string{"bob", "bob eve", "ann bob eve", "ann eve"} {
			l.write("rules.yaml", denying(strings.Fields(accounts)...))
			l.want(accounts, false)
		}
		l.replace("rules.yaml", denying("ann"))
		l.want("ann", false)

		must(l.t, os.Rename(l.path("rules.yaml"), l.path("rules.yaml~")))
		l.want("ann", true)
		l.write("rules.yaml", fromList)
		l.want("ann", true)
		l.write("list.txt", "bob\n")
		l.write("rules.yaml", fromList+"# end\n")
		l.want("bob", false)
		l.write("list.txt", "bob\neve")
		l.want("bob eve", false)
		l.write("list.txt", "# end\n")
		l.want("", false)
	})
}

func TestConfigMapSwap(t *testing.T) {
	withLive(t, func(l *live) {
		swap := func(version, list string) {
			must(l.t, os.Mkdir(l.path(version), 0o700))
			l.write(version+"/rules.yaml", fromList)
			l.write(version+"/list.txt", list)
			must(l.t, os.Symlink(version, l.path("..data_tmp")))
			must(l.t, os.Rename(l.path("..data_tmp"), l.path("..data")))
		}
		swap("..v1", "ann\nbob\n")
		must(l.t, os.Symlink("..data/rules.yaml", l.path("rules.yaml")))
		must(l.t, os.Symlink("..data/list.txt", l.path("list.txt")))
		l.start()
		swap("..v2", "ann\n")
		must(l.t, os.RemoveAll(l.path("..v1")))
		l.want("ann", false)
		swap("..v3", "eve\n")
		l.want("eve", false)
	})
}

func TestBrokenEditsAreLoggedOnceAndChangeNothing(t *testing.T) {
	withLive(t, func(l *live) {
		l.write("rules.yaml", denying("ann"))
		l.start()
		edits := []string{"", "deny:", "deny: [", "deny: [{id: a, ips: [x]}]", "denny: []"}
		for _, text := range edits {
			l.replace("rules.yaml", text)
			l.want("ann", true)
		}
		time.Sleep(time.Minute)
		l.replace("rules.yaml", "deny: []")
		l.want("", false)
		l.watcher.Close()
		if n := strings.Count(l.log.String(), "refused"); n != len(edits) {
			l.t.Errorf("%d refusals were logged:\n%s", n, &l.log)
		}
	})
}

func TestAWriterThatStallsAtAnyByteLoosensNothing(t *testing.T) {
	const head = "allow:\n  ips:\n    - 10.0.0.0/24\n"
	for name, c := range map[string]struct{ file, before, after string }{
		"the same YAML": {"rules.yaml", denying("ann", "bob", "eve"), denying("ann", "bob", "eve")},
		"a new allow":   {"rules.yaml", denying("ann", "bob", "eve"), denying("ann", "bob", "eve") + head},
		"the same list": {"list.txt", "ann\nbob\neve\n", "ann\nbob\neve\n"},
		"a longer list": {"list.txt", "ann\nbob\neve\n", "x\nann\nbob\neve\n"},
		"a marked list": {"list.txt", "ann\nbob\neve\n# end\n", "w\nx\ny\nz\nzz\neve\nbob\nann\n# end\n"},
		"JSON":          {"rules.yaml", denying("ann", "bob", "eve"), `{"deny": [{"id": "a", "accounts": ["ann", "bob", "eve"]}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			withLive(t, func(l *live) {
				l.write("rules.yaml", fromList)
				l.write(c.file, c.before)
				l.start()
				for n := range len(c.after) + 1 {
					l.write(c.file, c.after[:n])
					time.Sleep(time.Second)
					if l.denied() != "ann bob eve" {
						l.t.Fatalf("after %q, only %q are denied", c.after[:n], l.denied())
					}
				}
				l.want("ann bob eve", false)
			})
		})
	}
}

func TestAFileIsNotReadWhileItChanges(t *testing.T) {
	withLive(t, func(l *live) {
		l.write("rules.yaml", fromList)
		l.write("list.txt", "ann\n")
		l.start()
		var text []byte
		for i := range 20 {
			text = fmt.Appendln(text, i)
			l.write("list.txt", string(text))
			time.Sleep(pollEvery / 2)
			if l.denied() != "ann" {
				l.t.Fatalf("%q was used", text)
			}
		}
		l.write("list.txt", string(text)+"ann\nbob\n")
		l.want("ann bob", false)
	})
}

func TestTheMarkConfirmsAShorterFile(t *testing.T) {
	withLive(t, func(l *live) {
		l.write("rules.yaml", denying("ann", "bob"))
		l.start()
		l.write("rules.yaml", denying("ann"))
		l.want("ann bob", true)
		if err := l.watcher.Err(); !strings.Contains(err.Error(), `end it with the line "# end"`) {
			l.t.Errorf("got %v", err)
		}
		l.write("rules.yaml", denying("ann")+"# end\n")
		l.want("ann", false)
	})
}

func TestWhatAWatcherLogsIsRedacted(t *testing.T) {
	withLive(t, func(l *live) {
		l.write("rules.yaml", denying("eve"))
		l.start()
		l.replace("rules.yaml", `deny: [{id: a, ips: {file: "https://lists.example/a?access_token=quince7204Lw"}}]`)
		l.want("eve", true)
		l.watcher.Close()
		if log := l.log.String(); !strings.Contains(log, "lists.example") || strings.Contains(log, "quince") {
			t.Errorf("the log is %s", log)
		}
	})
}

func TestTheWatchersRecordsAreMaskedByTheServicesRedactor(t *testing.T) {
	withLive(t, func(l *live) {
		redactor, err := redact.New(redact.WithKeys("path"))
		must(l.t, err)
		plain := slog.NewTextHandler(&l.log, nil)
		log := slog.New(slog.NewMultiHandler(redactor.Handler(plain), plain))

		l.write("rules.yaml", "deny: []\n")
		watcher, err := Watch(l.path("rules.yaml"), WithLogger(log))
		must(l.t, err)
		l.replace("rules.yaml", "deny: [{id: a, accounts: [eve]}]\n")
		time.Sleep(time.Second)
		must(l.t, watcher.Close())

		if got := l.log.String(); strings.Count(got, "were reloaded") != 2 || strings.Contains(got, "rules.yaml") {
			l.t.Errorf("want two records with the path masked, got:\n%s", got)
		}
	})
}
