//go:build browser

// Package console_test uses the console in Chromium, by keyboard, against real gateways.
package console_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// browser is shared by the tests, each of which has a window of its own.
var browser context.Context

func TestMain(m *testing.M) {
	stop, err := startBrowser()
	if err != nil {
		fmt.Fprintln(os.Stderr, "these tests need chromium on PATH:", err)
		os.Exit(1)
	}
	defer stop()
	defer gatewaytest.RemoveBinary()
	m.Run()
}

func startBrowser() (func(), error) {
	path, err := exec.LookPath("chromium")
	if err != nil {
		return nil, err
	}
	// chromedp turns the sandbox off only for root, for whom it cannot start.
	allocator, kill := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"))...)
	browser, _ = chromedp.NewContext(allocator)
	if err := chromedp.Do(browser); err != nil {
		kill()
		return nil, err
	}
	return func() {
		_ = chromedp.Cancel(browser) // in good order, if it can
		kill()
	}, nil
}
