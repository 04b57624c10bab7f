package auth

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// hashTime is what a hash takes on the fake clock. A failure holds its worker for twice that.
const hashTime = time.Second

// A bench is a directory with one worker on a fake clock, where "right" is the user's password.
type bench struct {
	*Directory
	ctx    context.Context
	logins sync.WaitGroup
	hashes atomic.Int32
}

type outcome struct {
	err  error
	took time.Duration
}

func onBench(t *testing.T, test func(*testing.T, *bench)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		b := &bench{Directory: directoryOf([]User{{Name: "user", PasswordHash: quickHash("right")}}, nil), ctx: ctx}
		v := b.verifier
		v.idle = 1
		v.matches = func(_ hash, password []byte) bool {
			b.hashes.Add(1)
			time.Sleep(hashTime)
			return string(password) == "right"
		}
		test(t, b)
		cancel()
		b.logins.Wait()
		time.Sleep(3 * hashTime)
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.idle != 1 || len(v.checks) != 0 || v.queue.length != 0 || len(v.queue.lines) != 0 {
			t.Errorf("with every login gone, %d workers are idle and %d checks remain", v.idle, len(v.checks))
		}
	})
}

// begin returns once the login has its answer or its place in the queue.
func (b *bench) begin(ctx context.Context, password string, from netip.Addr) <-chan outcome {
	answer := make(chan outcome, 1)
	b.logins.Go(func() {
		start := time.Now()
		_, err := b.checkPassword(ctx, "user", []byte(password), from)
		answer <- outcome{err, time.Since(start)}
	})
	synctest.Wait()
	return answer
}

// flood begins wrong logins, and returns the last.
func (b *bench) flood(count int, from func(int) netip.Addr) (last <-chan outcome) {
	for i := range count {
		last = b.begin(b.ctx, fmt.Sprint("wrong", i), from(i))
	}
	return last
}

func fromHere(int) netip.Addr { return here }

func wantOutcome(t *testing.T, answer <-chan outcome, want error, within time.Duration) {
	t.Helper()
	if got := <-answer; !errors.Is(got.err, want) || got.took > within {
		t.Errorf("got %v after %v, want %v within %v", got.err, got.took, want, within)
	}
}

func TestFloodDelaysAnotherAddressByOneTurn(t *testing.T) {
	t.Parallel()
	for rule, from := range map[string]func(int) netip.Addr{
		"one address":      fromHere,
		"no address":       func(int) netip.Addr { return netip.Addr{} },
		"one IPv6 network": func(i int) netip.Addr { return netip.MustParseAddr(fmt.Sprintf("2001:db8::%x%%eth0", i)) },
		"two spellings":    func(i int) netip.Addr { return netip.MustParseAddr(strings.Repeat("::ffff:", i%2) + "192.0.2.1") },
	} {
		t.Run(rule, func(t *testing.T) {
			onBench(t, func(t *testing.T, b *bench) {
				b.flood(100, from)
				wantOutcome(t, b.begin(b.ctx, "right", elsewhere), nil, 5*hashTime)
			})
		})
	}
}

func TestSharedCheckTakesTheShorterLine(t *testing.T) {
	t.Parallel()
	onBench(t, func(t *testing.T, b *bench) {
		b.flood(100, fromHere)
		behindTheFlood := b.begin(b.ctx, "right", here)
		clearOfIt := b.begin(b.ctx, "right", elsewhere)
		b.begin(b.ctx, "right", here)
		wantOutcome(t, clearOfIt, nil, 5*hashTime)
		wantOutcome(t, behindTheFlood, nil, 5*hashTime)
	})
}

func TestFullQueueRefusesTheFloodAlone(t *testing.T) {
	t.Parallel()
	onBench(t, func(t *testing.T, b *bench) {
		newest := b.flood(1+maxChecks, fromHere)
		wantOutcome(t, b.begin(b.ctx, "one more", here), ErrBusy, 0)
		right := b.begin(b.ctx, "right", elsewhere)
		wantOutcome(t, newest, ErrBusy, 0)
		wantOutcome(t, right, nil, 5*hashTime)
		wantOutcome(t, b.begin(b.ctx, "right", here), nil, 0)
	})
}

func TestQueueIsBoundedAcrossAddresses(t *testing.T) {
	t.Parallel()
	onBench(t, func(t *testing.T, b *bench) {
		last := b.flood(2+maxChecks, func(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}) })
		wantOutcome(t, last, ErrBusy, 0)
	})
}

func TestWaitersOfOneCheckAreBounded(t *testing.T) {
	t.Parallel()
	onBench(t, func(t *testing.T, b *bench) {
		s := b.users["user"].secret
		c := credential{s, b.digest("user", []byte("wrong"))}
		for range maxWaiters {
			if _, err := b.verifier.join(c, s.hash, []byte("wrong"), here); err != nil {
				t.Fatal(err)
			}
		}
		wantOutcome(t, b.begin(b.ctx, "wrong", here), ErrBusy, 0)
	})
}

func TestFailuresGetHalfOfAWorkerEvenAcrossAReload(t *testing.T) {
	t.Parallel()
	onBench(t, func(t *testing.T, b *bench) {
		b.flood(50, fromHere)
		b.Directory = directoryOf([]User{{Name: "user", Password: "new"}}, b.Directory)
		b.flood(50, fromHere)
		time.Sleep(20*hashTime - 1)
		if got := b.hashes.Load(); got != 10 {
			t.Errorf("%d hashes began in the time of 20, want 10", got)
		}
	})
}

func TestAbandonedLoginsCostNoHash(t *testing.T) {
	t.Parallel()
	onBench(t, func(t *testing.T, b *bench) {
		ctx, cancel := context.WithCancel(b.ctx)
		running, waiting, sharing := b.begin(ctx, "a", here), b.begin(ctx, "b", here), b.begin(ctx, "right", here)
		staying := b.begin(b.ctx, "right", here)
		cancel()
		for _, answer := range []<-chan outcome{running, waiting, sharing, b.begin(ctx, "late", here)} {
			wantOutcome(t, answer, context.Canceled, 0)
		}
		wantOutcome(t, staying, nil, 3*hashTime)
		if got := b.hashes.Load(); got != 2 {
			t.Errorf("took %d hashes, want the running one and the one still wanted", got)
		}
	})
}

func TestCallerMayReuseThePasswordOfAnAbandonedLogin(t *testing.T) {
	t.Parallel()
	onBench(t, func(t *testing.T, b *bench) {
		ctx, cancel := context.WithTimeout(b.ctx, hashTime/2)
		defer cancel()
		buffer := []byte("wrong")
		if _, err := b.checkPassword(ctx, "user", buffer, here); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
		copy(buffer, "right")
		wantOutcome(t, b.begin(b.ctx, "wrong", here), ErrRefused, hashTime)
	})
}

func TestCheckOfAnOldSecretOpensNoNewOne(t *testing.T) {
	t.Parallel()
	onBench(t, func(t *testing.T, b *bench) {
		before := b.begin(b.ctx, "right", here)
		b.Directory = directoryOf([]User{{Name: "user", Password: "new"}}, b.Directory)
		after := b.begin(b.ctx, "right", here)
		wantOutcome(t, before, nil, hashTime)
		wantOutcome(t, after, ErrRefused, 2*hashTime)
	})
}
