//go:build shipping && linux

package shipping

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// sites has the page's hosts. A site's hosts share its network namespace, whose connections come from
// its first address. That is where etcd runs, because it checks its peers' addresses.
var sites = map[string][]string{
	"east":    {"10.1.0.3", "10.1.0.1", "10.1.0.2"},
	"west":    {"10.2.0.3", "10.2.0.1", "10.2.0.2"},
	"witness": {"10.3.0.1"},
}

const (
	workstation = "workstation"
	searchPath  = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// world is a network namespace for each site, and a fourth that has the workstation and the bridge
// between them. No route leads out. Each host has files of its own, laid over this machine's.
type world struct {
	t      *testing.T
	prefix string
	hosts  map[string]host
}

type host struct {
	// folder has what the host has written under /etc, /usr and /var, and its /root as home.
	folder string
	pid    int
}

func newWorld(t *testing.T, etcd string) *world {
	w := &world{t: t, prefix: fmt.Sprintf("holdfast-%d-", os.Getpid()), hosts: map[string]host{}}
	w.addNamespace(workstation)
	w.ip(workstation, "link add name wan type bridge")
	w.ip(workstation, "address add 10.9.0.1/8 dev wan")
	w.ip(workstation, "link set dev wan up")
	// The workstation must see the hosts' processes, to enter their namespaces.
	w.boot(workstation, workstation, etcd, 0)
	known := filepath.Join(w.home(), ".hosts")
	run(t, "", "mkdir", known)
	for site, addresses := range sites {
		w.addNamespace(site)
		w.ip(workstation, "link add name "+site+" type veth peer name eth0 netns "+w.prefix+site)
		w.ip(workstation, "link set dev "+site+" master wan up")
		w.ip(site, "link set dev eth0 up")
		for _, address := range addresses {
			w.ip(site, "address add "+address+"/8 dev eth0")
			w.boot(address, site, etcd, syscall.CLONE_NEWPID)
			if err := os.WriteFile(filepath.Join(known, address), []byte(strconv.Itoa(w.hosts[address].pid)), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
	return w
}

func (w *world) addNamespace(site string) {
	run(w.t, "", "ip", "netns", "add", w.prefix+site)
	w.t.Cleanup(func() { run(w.t, "", "ip", "netns", "delete", w.prefix+site) })
	w.ip(site, "link set dev lo up")
}

func (w *world) namespace(site string) string { return "/run/netns/" + w.prefix + site }

func (w *world) ip(site, command string) {
	w.t.Helper()
	run(w.t, "", append([]string{"ip", "-n", w.prefix + site}, strings.Fields(command)...)...)
}

// cut is silent: the site's cable stays up, and leads nowhere.
func (w *world) cut(site string)  { w.ip(workstation, "link set dev "+site+" nomaster") }
func (w *world) mend(site string) { w.ip(workstation, "link set dev "+site+" master wan") }

// boot starts a host's first process. That ends with its input, and so with this test however it ends,
// and the kernel then kills the rest of its PID namespace.
func (w *world) boot(name, site, etcd string, flags uintptr) {
	t, folder := w.t, w.t.TempDir()
	testdata, err := filepath.Abs("testdata")
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("nsenter", "--net="+w.namespace(site), "unshare", "--mount", "--mount-proc", filepath.Join(testdata, "boot"), folder, testdata, etcd)
	var stderr bytes.Buffer
	cmd.Stderr, cmd.Env, cmd.SysProcAttr = &stderr, []string{"PATH=" + searchPath}, &syscall.SysProcAttr{Cloneflags: flags}
	power, errIn := cmd.StdinPipe()
	console, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(power.Close(), cmd.Wait()); err != nil {
			t.Errorf("host %s: %v\n%s", name, err, &stderr)
		}
		if t.Failed() {
			logs, _ := try(folder, "sh", "-c", "tail -v -n 15 var/log/units/*.log") // It may have run nothing.
			t.Logf("host %s:\n%s", name, logs)
		}
	})
	if _, err := bufio.NewReader(console).ReadString('\n'); err != nil {
		t.Fatalf("host %s did not boot", name)
	}
	w.hosts[name] = host{folder: folder, pid: cmd.Process.Pid}
}

// home is the workstation's /root.
func (w *world) home() string { return filepath.Join(w.hosts[workstation].folder, "home") }

// try runs commands as if in one shell on the workstation: exports, functions and the folder carry over.
func (w *world) try(script string) (string, error) {
	const session = `cd; [ ! -e .session ] || . ./.session
trap '{ export -p; declare -f; echo "cd $PWD"; } >~/.session' EXIT
`
	return try("", "nsenter", "--target", strconv.Itoa(w.hosts[workstation].pid), "--mount", "--net",
		"env", "-i", "HOME=/root", "PATH="+searchPath, "bash", "-euo", "pipefail", "-c", session+script)
}

func (w *world) run(script string) string {
	w.t.Helper()
	out, err := w.try(script)
	if err != nil {
		w.t.Fatal(err)
	}
	return strings.TrimSpace(out)
}

// on runs a command that has no single quotes.
func (w *world) on(address, command string) string {
	w.t.Helper()
	return w.run("ssh -n root@" + address + " '" + command + "'")
}

// dial makes its socket in the workstation's namespace. An IP address is dialled on the calling thread.
func (w *world) dial(ctx context.Context, address string) (conn net.Conn, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // Never unlocked, so that the thread ends here.
		var namespace *os.File
		if namespace, err = os.Open(w.namespace(workstation)); err != nil {
			return
		}
		defer namespace.Close()
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}()
	<-done
	return conn, err
}
