//go:build ui

package ui

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

var shots = flag.String("shots", "", "the `folder` for screenshots; by default none is kept")

const (
	patience                 = time.Minute
	desktopWidth, phoneWidth = 1280, 390
)

// tab is a browser at one controller's page. Its test fails if a script throws, the page's own policy
// is broken, or anything is asked of an address that the tab has not been sent to.
type tab struct {
	*testing.T
	ctx context.Context

	mu       sync.Mutex
	visited  []string
	requests []string
	faults   []string
}

func open(t *testing.T, address string, more ...chromedp.ExecAllocatorOption) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("hide-scrollbars", true),
		// The browser's own services get nowhere. What the page asks for is seen before this applies.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(options, more...)...)
	t.Cleanup(stop)
	b := &tab{T: t}
	ctx, closeTab := chromedp.NewContext(allocator, chromedp.WithListener(b.hear))
	b.ctx = ctx
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx) // It lets the browser finish with its profile. stop kills one that does not.
		closeTab()
		b.judge()
	})
	b.visit(address)
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	b.must(err)
	b.look(desktopWidth, "light")
	return b
}

func (b *tab) hear(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		b.requests = append(b.requests, e.Request.URL)
	case *runtime.EventExceptionThrown:
		b.faults = append(b.faults, fmt.Sprint(e.ExceptionDetails.Text, e.ExceptionDetails.Exception))
	case *log.EventEntryAdded:
		if e.Entry.Source == "security" {
			b.faults = append(b.faults, e.Entry.Text)
		}
	}
}

func (b *tab) judge() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, fault := range b.faults {
		b.Errorf("the browser reports: %s", fault)
	}
	if len(b.requests) == 0 {
		b.Error("no request was seen, so one to the outside would not be")
	}
	for _, url := range b.requests {
		if !slices.ContainsFunc(b.visited, func(address string) bool { return strings.HasPrefix(url, address) }) {
			b.Errorf("the page asked for %s", url)
		}
	}
}

func (b *tab) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *tab) expectVisit(address string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.visited = append(b.visited, address)
}

func (b *tab) visit(address string) {
	b.Helper()
	b.expectVisit(address)
	b.must(chromedp.Do(b.ctx, chromedp.Navigate(address)))
}

// await waits for an expression to be true. It may throw until then.
func (b *tab) await(expression string, args ...any) {
	b.Helper()
	expression = fmt.Sprintf(expression, args...)
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if holds {
			return
		}
		if time.Now().After(deadline) {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			b.Fatalf("gave up waiting for %s (%v). The page says:\n%s", expression, err, text)
		}
	}
}

// shows waits until an element is visible, and has the text.
func (b *tab) shows(selector, text string) {
	b.Helper()
	b.await("[...document.querySelectorAll(%q)].some(e => e.checkVisibility() && e.textContent.includes(%q))", selector, text)
}

func (b *tab) counts(selector string, n int) {
	b.Helper()
	b.await("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).length === %d", selector, n)
}

func (b *tab) press(keys string) {
	b.Helper()
	b.must(chromedp.Do(b.ctx, chromedp.KeyEvent(keys)))
}

// shortcut is press for a key whose character the page may suppress. press would send that apart.
func (b *tab) shortcut(key string) {
	b.Helper()
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: key, Text: key})
	b.must(err)
}

// tabTo presses Tab until the focus is on an element that has the text, and shows that it has it.
func (b *tab) tabTo(selector, text string) {
	b.Helper()
	b.shows(selector, text)
	for range 100 {
		b.press("\t")
		there, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](fmt.Sprintf(
			"(e => e.matches(%q) && e.textContent.includes(%q) && getComputedStyle(e).outlineStyle !== 'none')(document.activeElement)", selector, text)))
		if b.must(err); there {
			return
		}
	}
	b.Fatalf("the keyboard does not reach %s with %q", selector, text)
}

func (b *tab) look(width int64, scheme string) {
	b.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	b.must(err)
	b.must(chromedp.Do(b.ctx, chromedp.EmulateViewport(width, 800)))
	// The plots are drawn anew a frame after they are resized.
	_, err = chromedp.Run(b.ctx, chromedp.Evaluate[bool]("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done(true))))", chromedp.EvalAwaitPromise))
	b.must(err)
}

// shoot takes the page at both widths and in both schemes, and checks that nothing sticks out sideways.
func (b *tab) shoot(state string) {
	b.Helper()
	for device, width := range map[string]int64{"desktop": desktopWidth, "phone": phoneWidth} {
		for scheme, ink := range map[string]string{"light": "< 128", "dark": "> 128"} {
			b.look(width, scheme)
			b.await("getComputedStyle(document.body).color.match(/\\d+/)[0] %s", ink)
			b.await("document.documentElement.scrollWidth <= %d", width)
			if *shots == "" {
				continue
			}
			png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			b.must(err)
			b.must(os.MkdirAll(*shots, 0o755))
			b.must(os.WriteFile(filepath.Join(*shots, fmt.Sprintf("%s-%s-%s.png", state, device, scheme)), png, 0o644))
		}
	}
	b.look(desktopWidth, "light")
}
