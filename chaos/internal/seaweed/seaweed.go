// Package seaweed runs SeaweedFS on loopback, as a real server that speaks S3.
package seaweed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/holdfast/holdfast/chaos/internal/deploy"
	"github.com/holdfast/holdfast/internal/objects"
	"github.com/holdfast/holdfast/regions"
)

const (
	startLimit = 2 * time.Minute
	// A new server may take one object, and then none until it has made more volumes, which it puts off for 15 s.
	probes     = 3
	dataFolder = "data"
	identities = `{"identities": [{"name": "holdfast", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin"]}]}`
)

// parts have two ports each.
var parts = []string{"s3", "master", "volume", "filer"}

// Server is one process, with one bucket and one key.
type Server struct {
	// Store reaches the bucket.
	Store regions.ObjectStore

	executable, dir, secret string
	basePort                int
	ports                   io.Closer
	process                 *os.Process
	ended                   chan struct{}
}

// New prepares a server that keeps everything in a folder, and does not start it. The executable is `weed`.
func New(executable, dir string) (*Server, error) {
	executable, err := exec.LookPath(executable)
	if err != nil {
		return nil, fmt.Errorf("%w; name SeaweedFS's weed, which conda-forge has", err)
	}
	s := &Server{secret: rand.Text()}
	if s.executable, err = filepath.Abs(executable); err != nil {
		return nil, err
	}
	if s.dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	s.Store = regions.ObjectStore{Bucket: "holdfast", S3Region: "us-east-1", AccessKey: "holdfast", SecretKeyFile: filepath.Join(s.dir, "s3.secret")}
	if err := errors.Join(os.MkdirAll(s.dir, 0o700), os.WriteFile(s.Store.SecretKeyFile, []byte(s.secret), 0o600),
		os.WriteFile(filepath.Join(s.dir, "s3.json"), fmt.Appendf(nil, identities, s.Store.AccessKey, s.secret), 0o600)); err != nil {
		return nil, err
	}
	if s.basePort, s.ports, err = deploy.ReservePorts(); err != nil {
		return nil, err
	}
	s.Store.Endpoint = "http://" + s.address()
	return s, nil
}

func (s *Server) address() string { return net.JoinHostPort("127.0.0.1", fmt.Sprint(s.basePort)) }

// arguments keep its data in the working folder, and its ports on loopback.
func (s *Server) arguments() []string {
	arguments := []string{
		"-logtostderr", "server", "-dir=" + dataFolder, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=2048", "-volume.max=100", "-filer.localSocket=filer.sock",
		"-s3", "-s3.config=s3.json", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0",
	}
	for i, part := range parts {
		arguments = append(arguments, fmt.Sprintf("-%s.port=%d", part, s.basePort+2*i), fmt.Sprintf("-%s.port.grpc=%d", part, s.basePort+2*i+1))
	}
	return arguments
}

// Start returns once the bucket takes objects. The process ends with this program.
func (s *Server) Start(ctx context.Context) error {
	if err := os.MkdirAll(filepath.Join(s.dir, dataFolder), 0o700); err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(s.dir, "weed.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(s.executable, s.arguments()...)
	// It would take settings from the user's variables and home folder.
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.dir, []string{"HOME=" + s.dir, "TMPDIR=" + s.dir}, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	deploy.DieWithParent(cmd.SysProcAttr)
	started, ended := make(chan error), make(chan struct{})
	go func() {
		// The kernel's "parent" is the thread that forked.
		runtime.LockOSThread()
		defer close(ended)
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait() // It is killed, or else its log says why.
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("start SeaweedFS: %w", err)
	}
	s.process, s.ended = cmd.Process, ended

	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for passed := 0; passed < probes; {
		if err = s.probe(ctx); err == nil {
			passed++
			continue
		}
		passed = 0
		select {
		case <-ended:
			return fmt.Errorf("SeaweedFS ended as it started; its log is %s", log.Name())
		case <-ctx.Done():
			return fmt.Errorf("SeaweedFS does not serve: %w; its log is %s", err, log.Name())
		case <-time.After(200 * time.Millisecond):
		}
	}
	return nil
}

// ProbeKey names what Start writes and deletes. It may remain, for an upload that timed out can land after that.
const ProbeKey = "probe"

func (s *Server) probe(ctx context.Context) error {
	client, err := minio.New(s.address(), &minio.Options{Creds: credentials.NewStaticV4(s.Store.AccessKey, s.secret, ""), Region: s.Store.S3Region, MaxRetries: 1})
	if err != nil {
		return err
	}
	exists, err := client.BucketExists(ctx, s.Store.Bucket)
	if err == nil && !exists {
		err = client.MakeBucket(ctx, s.Store.Bucket, minio.MakeBucketOptions{})
	}
	if err != nil {
		return err
	}
	store, err := objects.Open(objects.Config(s.Store))
	if err != nil {
		return err
	}
	const size = 64 << 10 // Too large to be kept among the names.
	if err := store.Put(ctx, ProbeKey, strings.NewReader(strings.Repeat("x", size)), size); err != nil {
		return err
	}
	return store.Delete(ctx, ProbeKey)
}

// Kill sends SIGKILL if it is running, and waits. Start brings it back with its objects.
func (s *Server) Kill() error {
	if s.process == nil {
		return nil
	}
	if err := s.process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("kill SeaweedFS: %w", err)
	}
	<-s.ended
	s.process = nil
	// No setting moves these, and only a clean end removes them.
	for i, part := range parts {
		_ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, s.basePort+2*i+1)) // It may not have got that far.
	}
	return nil
}

// Wipe deletes the objects of a server that is not running.
func (s *Server) Wipe() error { return os.RemoveAll(filepath.Join(s.dir, dataFolder)) }

// Close ends it for good, and leaves its folder.
func (s *Server) Close() error { return errors.Join(s.Kill(), s.ports.Close()) }
