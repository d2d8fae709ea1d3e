package rights

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// patience bounds every wait. It is there to end a test that hangs, not to measure one.
const patience = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// conn sends requests just as they are given, and never retries.
type conn struct {
	t        *testing.T
	socket   net.Conn
	clientID string
}

func open(t *testing.T, socket net.Conn, err error) conn {
	t.Helper()
	must(t, err)
	t.Cleanup(func() { socket.Close() })
	return conn{t, socket, "rights"}
}

func (c conn) send(req kmsg.Request) {
	c.t.Helper()
	must(c.t, c.socket.SetDeadline(time.Now().Add(patience)))
	_, err := c.socket.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.clientID)).AppendRequest(nil, req, 1))
	must(c.t, err)
}

// receive is nil if the broker hung up.
func (c conn) receive(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	var size uint32
	if err := binary.Read(c.socket, binary.BigEndian, &size); errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("%s got neither an answer nor a hang-up", kmsg.NameForKey(req.Key()))
	} else if err != nil {
		return nil
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(c.socket, frame)
	must(c.t, err)
	resp, header := req.ResponseKind(), 4
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		header++ // No tagged fields.
	}
	must(c.t, resp.ReadFrom(frame[header:]))
	return resp
}

func ask[R kmsg.Response](c conn, req kmsg.Request) R {
	c.t.Helper()
	c.send(req)
	resp := c.receive(req)
	if resp == nil {
		c.t.Fatalf("the broker hung up on %s v%d", kmsg.NameForKey(req.Key()), req.GetVersion())
	}
	return resp.(R)
}

// achieve repeats a request for as long as its error is one that passes, and demands that it then has none.
func achieve[R kmsg.Response](c conn, req kmsg.Request) (resp R) {
	c.t.Helper()
	eventually(c.t, kmsg.NameForKey(req.Key())+" to succeed", func() bool {
		resp = ask[R](c, req)
		errs := errorsIn(resp)
		if len(errs) > 0 && !errs[0].Retriable && errs[0] != kerr.ConcurrentTransactions {
			c.t.Fatalf("%s: %v", kmsg.NameForKey(req.Key()), errs)
		}
		return len(errs) == 0
	})
	return resp
}

// errorsIn has each error of a response once, from wherever in it, in order.
func errorsIn(resp kmsg.Response) (found []*kerr.Error) {
	var walk func(reflect.Value)
	walk = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.Struct:
			if code := v.FieldByName("ErrorCode"); code.IsValid() && code.Int() != 0 {
				if err := kerr.TypedErrorForCode(int16(code.Int())); !slices.Contains(found, err) {
					found = append(found, err)
				}
			}
			for i := range v.NumField() {
				walk(v.Field(i))
			}
		case reflect.Slice:
			for i := range v.Len() {
				walk(v.Index(i))
			}
		}
	}
	walk(reflect.ValueOf(resp).Elem())
	return found
}

// wantErrors takes nil for none.
func wantErrors(t *testing.T, what string, resp kmsg.Response, want ...*kerr.Error) {
	t.Helper()
	want = slices.DeleteFunc(want, func(err *kerr.Error) bool { return err == nil })
	if got := errorsIn(resp); !slices.Equal(got, want) {
		t.Errorf("%s, v%d: got %v, want %v", what, resp.GetVersion(), got, want)
	}
}

// add appends an element with its defaults.
func add[T any, P interface {
	*T
	Default()
}](to *[]T) P {
	*to = append(*to, *new(T))
	added := P(&(*to)[len(*to)-1])
	added.Default()
	return added
}
