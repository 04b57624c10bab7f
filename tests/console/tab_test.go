//go:build browser

package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// A tab fails its test at any exception, and at anything that the page's policy has had to block.
type tab struct {
	t   *testing.T
	ctx context.Context
	// refusedFrame says that a frame was kept from showing a page, by that page's policy.
	refusedFrame atomic.Bool
}

func newTab(t *testing.T) *tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(browser)
	b, messages, done := &tab{t: t, ctx: ctx}, chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for m, err := range messages {
			switch {
			case err != nil:
				return
			case strings.Contains(m.Text, "frame-ancestors"):
				b.refusedFrame.Store(true)
			case m.Type == chromedp.ConsoleException, strings.Contains(m.Text, "Content Security Policy"):
				t.Errorf("the browser says: %s", m.Text)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		<-done
	})
	return b
}

// open shows a page of a gateway's console, such as "queues".
func open(t *testing.T, g *gatewaytest.Gateway, page string) *tab {
	t.Helper()
	return newTab(t).load("http://" + g.Addr("http") + "/#/" + page)
}

func destination(name string) string { return "destination?name=" + url.QueryEscape(name) }

func (b *tab) load(address string) *tab {
	b.t.Helper()
	b.do(chromedp.Navigate(address))
	return b
}

func (b *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, gatewaytest.Timeout)
	defer cancel()
	if err := chromedp.Do(ctx, actions...); err != nil {
		b.t.Fatal(err)
	}
}

// until waits for an expression to be true. Each %s in it stands for an argument, as JSON.
func (b *tab) until(expression string, args ...any) {
	b.t.Helper()
	for i, arg := range args {
		text, _ := json.Marshal(arg)
		args[i] = text
	}
	expression = fmt.Sprintf(expression, args...)
	script := fmt.Sprintf(`(async () => {
		for (const end = Date.now() + %d; Date.now() < end; await new Promise((wake) => setTimeout(wake, 25))) if (%s) return '';
		return 'the page says:\n' + document.body.innerText;
	})()`, gatewaytest.Timeout.Milliseconds(), expression)
	ctx, cancel := context.WithTimeout(b.ctx, 2*gatewaytest.Timeout)
	defer cancel()
	if failure, err := chromedp.Run(ctx, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise)); err != nil || failure != "" {
		b.t.Fatalf("waited for %s: %v; %s", expression, err, failure)
	}
}

// visit goes to another page, and waits until that has been drawn.
func (b *tab) visit(page string) {
	b.t.Helper()
	b.until(`await new Promise((done) => { addEventListener('hashchange', done, { once: true }); location.hash = %s })`, "#/"+page)
}

// sees waits for one element that shows all of the texts. Any run of white space counts as a space.
func (b *tab) sees(selector string, texts ...string) {
	b.t.Helper()
	b.until(`[...document.querySelectorAll(%s)].some((e) => %s.every((text) => (e.innerText ?? e.textContent).replace(/\s+/g, ' ').includes(text)))`, selector, texts)
}

func (b *tab) counts(selector string, want int) {
	b.t.Helper()
	b.until(`document.querySelectorAll(%s).length === %s`, selector, want)
}

// focus waits for an element that has the text and takes the focus. An open dialog keeps all else from taking it.
func (b *tab) focus(selector, text string) {
	b.t.Helper()
	b.until(`[...document.querySelectorAll(%s)].some((e) => e.textContent.includes(%s) && (e.focus(), document.activeElement === e))`, selector, text)
}

func (b *tab) keys(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// press uses a button or a link of the page or its dialog.
func (b *tab) press(text string) {
	b.t.Helper()
	b.focus(":is(main, dialog) :is(button, a)", text)
	b.keys(kb.Enter)
}

// confirm presses a dialog's button, and waits for the outcome.
func (b *tab) confirm(verb, outcome string) {
	b.t.Helper()
	b.focus("dialog button", verb)
	b.keys(kb.Enter)
	b.sees("#toasts p", outcome)
	b.counts("dialog", 0)
}

// fill pastes text over what a field has.
func (b *tab) fill(name, text string) {
	b.t.Helper()
	b.focus("[name="+name+"]", "")
	b.until(`(document.activeElement.select(), document.execCommand('insertText', false, %s))`, text)
}

func (b *tab) tick(selector string) {
	b.t.Helper()
	b.focus(selector, "")
	b.keys(" ")
}
