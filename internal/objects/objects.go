// Package objects is a region's object store: a folder, or a bucket that speaks S3.
//
// A store must show a finished write or deletion to every later read and listing, as Amazon's S3 does.
// Nothing is assumed of a listing's order, nor that an ETag is the MD5, nor that a range is honoured.
package objects

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"
)

const (
	// MaxBytes is the largest object, which is the most that S3 takes in one request.
	MaxBytes = 5 << 30

	maxKeyBytes = 700 // S3 allows 1,024, with the configured prefix
)

var (
	// ErrNotFound means that the store answered, and has no such object.
	ErrNotFound = errors.New("no such object")
	// ErrShort means that the object ends before the range that was asked for.
	ErrShort = errors.New("the object is shorter than the range")
	// ErrUnavailable means that the store failed, took too long, or is being left alone after such faults.
	// A Put or a Delete may have taken effect all the same.
	ErrUnavailable = errors.New("the object store is unavailable")
)

// Store holds objects by key. Any number of goroutines may share it, and every call has a time limit of its own.
//
// A key is up to 700 bytes of names joined by "/". A name is up to 200 of a-z, A-Z, 0-9, '.', '_' and '-', and
// does not begin with '.'. No key may be a folder of another.
type Store interface {
	// Put stores the next size bytes of r, in place of any object with that key. Readers see all of it or none.
	// Once it returns nil, the object is durable. If r fails, the error wraps that of r, and nothing is stored.
	Put(ctx context.Context, key string, r io.Reader, size int64) error
	// Get fills p with the object's bytes from an offset on.
	Get(ctx context.Context, key string, offset int64, p []byte) error
	// List returns every object whose key begins with the prefix, in the order of the keys.
	List(ctx context.Context, prefix string) ([]Object, error)
	// Folders returns the names that follow the prefix and precede a further "/", in order. The prefix is empty or
	// ends in "/". A name with no object below it may be among them.
	Folders(ctx context.Context, prefix string) ([]string, error)
	// Delete removes an object. That there is none is no error.
	Delete(ctx context.Context, key string) error
}

// Object is an entry of a listing.
type Object struct {
	Key  string
	Size int64
	// Modified is when it was stored, by the store's clock.
	Modified time.Time
}

// Config has the fields of regions.ObjectStore, which converts to it and describes them.
type Config struct {
	Folder string

	Endpoint      string
	Bucket        string
	Prefix        string
	S3Region      string
	CAFile        string
	AccessKey     string
	SecretKeyFile string
	SecretKeyEnv  string
}

// Open reads no file and makes no request, so it succeeds while the store is down.
func Open(c Config) (Store, error) {
	switch {
	case c.Folder != "":
		return guard(detach(folder(c.Folder)), c.Folder), nil
	case c.Endpoint != "":
		return guard(&bucket{Config: c}, c.Endpoint+"/"+c.Bucket), nil
	}
	return nil, errors.New("the object store has no folder and no endpoint")
}

const namePattern = `[A-Za-z0-9_-][A-Za-z0-9._-]{0,199}`

var (
	keySyntax    = regexp.MustCompile(`^(` + namePattern + `/)*` + namePattern + `$`)
	prefixSyntax = regexp.MustCompile(`^(` + namePattern + `/)*(` + namePattern + `)?$`)
	folderSyntax = regexp.MustCompile(`^(` + namePattern + `/)*$`)
)

// check keeps a key from meaning anything in a path or a URL.
func check(syntax *regexp.Regexp, key string) error {
	if len(key) > maxKeyBytes || !syntax.MatchString(key) {
		return fmt.Errorf("%.100q cannot name objects", key)
	}
	return nil
}
