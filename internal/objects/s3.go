package objects

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/holdfast/holdfast/internal/auth"
	"github.com/holdfast/holdfast/internal/textfile"
)

const (
	// answerPatience runs from the last byte of a request. Only an upload's time limit is longer.
	answerPatience = time.Minute
	// idleFor is below the time after which S3 closes a connection, since an upload cannot be sent again.
	idleFor   = 5 * time.Second
	idleConns = 16
)

// bucket keeps the objects in S3. It uploads each in one request, so that a crash leaves no parts, which no
// listing would show.
type bucket struct {
	Config

	mu     sync.Mutex
	client *minio.Core
}

// connect reads ca_file until it has done so once, so that a broker starts without it.
func (b *bucket) connect() (*minio.Core, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.client != nil {
		return b.client, nil
	}
	trust := &tls.Config{MinVersion: tls.VersionTLS12}
	if b.CAFile != "" {
		data, err := textfile.Read(b.CAFile)
		if err == nil {
			trust.RootCAs, err = auth.Store{Data: data}.Authorities()
		}
		if err != nil {
			return nil, fmt.Errorf("ca_file %s: %w", b.CAFile, err)
		}
	}
	scheme, host, _ := strings.Cut(b.Endpoint, "://")
	client, err := minio.NewCore(host, &minio.Options{
		Creds:  credentials.New(accessKey(b.Config)),
		Secure: scheme == "https",
		Region: b.S3Region,
		// The library would hide failures from the breaker.
		MaxRetries: 1,
		Transport: &http.Transport{
			DialContext:           (&net.Dialer{Timeout: patience}).DialContext,
			TLSClientConfig:       trust,
			TLSHandshakeTimeout:   patience,
			ResponseHeaderTimeout: answerPatience,
			IdleConnTimeout:       idleFor,
			MaxIdleConnsPerHost:   idleConns,
			DisableCompression:    true,
		},
	})
	if err != nil {
		return nil, err
	}
	// It would dial another of Amazon's hosts than the one that firewalls were told of.
	client.SetS3EnableDualstack(strings.Contains(host, ".dualstack."))
	b.client = client
	return client, nil
}

// accessKey is the only source of credentials. It reads the secret for each request, so a new one needs no restart.
type accessKey Config

func (accessKey) IsExpired() bool { return true }

func (k accessKey) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return k.Retrieve()
}

func (k accessKey) Retrieve() (credentials.Value, error) {
	setting, read := "secret_key_file", auth.SecretFile
	if k.SecretKeyEnv != "" {
		setting, read = "secret_key_env", auth.SecretEnv
	}
	secret, err := read(cmp.Or(k.SecretKeyEnv, k.SecretKeyFile))
	if err != nil {
		return credentials.Value{}, fmt.Errorf("%s: %w; it must name where the key's secret is", setting, err)
	}
	return credentials.Value{AccessKeyID: k.AccessKey, SecretAccessKey: string(secret), SignerType: credentials.SignatureV4}, nil
}

func (b *bucket) put(ctx context.Context, key string, r io.Reader, size int64) error {
	client, err := b.connect()
	if err != nil {
		return err
	}
	sent := &digest{hash: md5.New()}
	info, err := client.PutObject(ctx, b.Bucket, b.Prefix+key, io.TeeReader(r, sent), size, "", "", minio.PutObjectOptions{})
	if err != nil {
		return explain(err)
	}
	sum, n := sent.sum()
	if n != size {
		return fmt.Errorf("it answered after %d of %d bytes; check that the endpoint speaks S3", n, size)
	}
	if strings.EqualFold(info.ETag, hex.EncodeToString(sum)) {
		return nil
	}
	// With some kinds of encryption an ETag is not the MD5, and then only the bytes can tell.
	body, _, _, err := client.GetObject(ctx, b.Bucket, b.Prefix+key, minio.GetObjectOptions{})
	if err != nil {
		return fmt.Errorf("read it back: %w", err)
	}
	defer body.Close()
	stored := md5.New()
	if _, err := io.Copy(stored, io.LimitReader(body, size+1)); err != nil {
		return fmt.Errorf("read it back: %w", err)
	}
	if !bytes.Equal(stored.Sum(nil), sum) {
		return errors.Join(errors.New("it stored other bytes than it was sent"), b.delete(ctx, key))
	}
	return nil
}

// digest has a lock because a server may answer while the request's body is still being read.
type digest struct {
	mu   sync.Mutex
	hash hash.Hash
	n    int64
}

func (d *digest) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.n += int64(len(p))
	return d.hash.Write(p)
}

func (d *digest) sum() ([]byte, int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.hash.Sum(nil), d.n
}

func (b *bucket) get(ctx context.Context, key string, offset int64, p []byte) error {
	client, err := b.connect()
	if err != nil {
		return err
	}
	var o minio.GetObjectOptions
	if err := o.SetRange(offset, offset+int64(len(p))-1); err != nil {
		return err
	}
	body, info, header, err := client.GetObject(ctx, b.Bucket, b.Prefix+key, o)
	if err != nil {
		return explain(err)
	}
	defer body.Close()
	// A server may answer with the whole object, which is right only from its start.
	if span := header.Get("Content-Range"); !strings.HasPrefix(span, fmt.Sprintf("bytes %d-", offset)) && (span != "" || offset > 0) {
		return fmt.Errorf("asked for the bytes from %d, it sent the range %.50q; check any proxy before it", offset, span)
	}
	if info.Size >= 0 && info.Size < int64(len(p)) {
		return ErrShort
	}
	_, err = io.ReadFull(body, p)
	return err
}

func (b *bucket) each(ctx context.Context, prefix string, recursive bool, visit func(Object)) error {
	client, err := b.connect()
	if err != nil {
		return err
	}
	for o := range client.ListObjectsIter(ctx, b.Bucket, minio.ListObjectsOptions{Prefix: b.Prefix + prefix, Recursive: recursive, FetchOwner: new(false)}) {
		if o.Err != nil {
			return explain(o.Err)
		}
		if key, ours := strings.CutPrefix(o.Key, b.Prefix); ours && strings.HasPrefix(key, prefix) {
			visit(Object{Key: key, Size: o.Size, Modified: o.LastModified})
		}
	}
	// The library ends a listing that is out of time as if it were whole.
	return ctx.Err()
}

func (b *bucket) list(ctx context.Context, prefix string) (found []Object, err error) {
	err = b.each(ctx, prefix, true, func(o Object) { found = append(found, o) })
	return found, err
}

func (b *bucket) folders(ctx context.Context, prefix string) (names []string, err error) {
	err = b.each(ctx, prefix, false, func(o Object) {
		if name, is := strings.CutSuffix(o.Key[len(prefix):], "/"); is {
			names = append(names, name)
		}
	})
	return names, err
}

func (b *bucket) delete(ctx context.Context, key string) error {
	client, err := b.connect()
	if err != nil {
		return err
	}
	if err := explain(client.RemoveObject(ctx, b.Bucket, b.Prefix+key, minio.RemoveObjectOptions{})); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

// explain takes only S3's own word that an object is missing. The library says the same of any proxy's 404.
func explain(err error) error {
	answer, ok := errors.AsType[minio.ErrorResponse](err)
	if !ok {
		return err
	}
	remedy := ""
	switch {
	case answer.XMLName.Local == "" || answer.Code == "":
		return fmt.Errorf("it answered %d %s, and not as S3 does; check the endpoint", answer.StatusCode, http.StatusText(answer.StatusCode))
	case answer.Code == minio.NoSuchKey:
		return ErrNotFound
	case answer.StatusCode == http.StatusRequestedRangeNotSatisfiable:
		return ErrShort
	case answer.Code == minio.NoSuchBucket:
		remedy = "; create the bucket"
	case answer.Code == "RequestTimeTooSkewed":
		remedy = "; set this host's clock"
	case answer.Code == minio.AuthorizationHeaderMalformed || answer.StatusCode == http.StatusMovedPermanently:
		remedy = "; check s3_region and the endpoint"
	case answer.StatusCode == http.StatusForbidden:
		remedy = "; check access_key and its secret, and that the key may put, get, list and delete there"
	}
	return fmt.Errorf("%.100s: %.300q%s", answer.Code, answer.Message, remedy)
}
