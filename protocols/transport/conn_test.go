package transport

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pires/go-proxyproto"
)

var streams = map[string]func(*testing.T) (*Conn, net.Conn){"socket": overTCP, "pipe": overPipe}

func TestInputSurvivesAnyCutsAndWaits(t *testing.T) {
	t.Parallel()
	for kind, connect := range streams {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(1, 1))
			var want, got []string
			for n := range 300 {
				want = append(want, strings.Repeat(fmt.Sprint(n, " "), random.IntN(1<<random.IntN(17))))
			}
			c, peer := connect(t)
			calls := 0
			ended := serve(t, c, lines{handle: func(line string) error {
				calls++
				if calls%7 == 0 {
					time.AfterFunc(time.Millisecond, c.Wake)
					return ErrRetry
				}
				got = append(got, line)
				return nil
			}})
			for wire := strings.Join(want, "\n") + "\n"; wire != ""; {
				n := min(len(wire), 1+random.IntN(1<<random.IntN(18)))
				write(t, peer, wire[:n])
				wire = wire[n:]
			}
			peer.Close()
			err := await(t, ended)
			if !IsOrderly(err) || strings.Join(got, "\n") != strings.Join(want, "\n") {
				t.Errorf("ended with %v after %d lines, want the %d as they were sent", err, len(got), len(want))
			}
		})
	}
}

func TestWritersAreRefusedThenResumedAndKeepTheirOrder(t *testing.T) {
	t.Parallel()
	for kind, connect := range streams {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			const writers, each = 4, 1500
			c, peer := connect(t)
			defer c.Close()
			var room [writers]chan struct{}
			for w := range room {
				room[w] = make(chan struct{}, 1)
			}
			c.OnRoom(func() {
				for _, wake := range room {
					select {
					case wake <- struct{}{}:
					default:
					}
				}
			})
			padding, refused := strings.Repeat("x", 4000), make(chan struct{})
			noteRefusal := sync.OnceFunc(func() { close(refused) })
			for w := range writers {
				go func() {
					for n := range each {
						for !offer(c, fmt.Sprintln(w, n, padding)) {
							noteRefusal()
							<-room[w]
						}
					}
				}()
			}
			await(t, refused)
			var next [writers]int
			must(t, peer.SetReadDeadline(time.Now().Add(testTimeout)))
			for in, n := bufio.NewReader(peer), 0; n < writers*each; n++ {
				line, err := in.ReadString('\n')
				must(t, err)
				w := line[0] - '0'
				if line != fmt.Sprintln(w, next[w], padding) {
					t.Fatalf("got %.20q, want number %d", line, next[w])
				}
				next[w]++
			}
			peer.Close()
		})
	}
}

func TestLastWordsArriveThoughInputIsUnread(t *testing.T) {
	t.Parallel()
	c, peer := overTCP(t)
	serve(t, c, lines{handle: func(string) error {
		c.Reply([]byte("refused"))
		return errors.New("a bad frame")
	}})
	write(t, peer, "bad\n"+strings.Repeat("x", 300_000))
	got, err := io.ReadAll(peer)
	if string(got) != "refused" || err != nil {
		t.Errorf("got %q and error %v, want the refusal and an orderly end", got, err)
	}
}

func TestBehindAProxyOnlyTheOutputIsClosedAtFirst(t *testing.T) {
	t.Parallel()
	plain, peer := overTCP(t)
	c := NewConn(proxyproto.NewConn(Bottom(plain.socket.Conn)))
	defer c.socket.Close()
	c.socket.closeWrite()
	if _, err := peer.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatalf("the peer got %v, want the end of the output", err)
	}
	write(t, peer, "PROXY TCP4 192.0.2.1 192.0.2.9 1111 1883\r\nlate input")
	must(t, peer.Close())
	got, err := io.ReadAll(c.socket)
	if string(got) != "late input" {
		t.Errorf("got %q and error %v; unread input would reset the connection", got, err)
	}
}

func TestPeerThatTakesNoRepliesIsReadNoFurther(t *testing.T) {
	t.Parallel()
	for _, waits := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			c, peer := overPipe(t)
			var handled atomic.Int64
			reply, calls := make([]byte, 64<<10), 0
			serve(t, c, lines{handle: func(string) error {
				calls++
				if waits && calls%10 != 0 {
					time.AfterFunc(time.Millisecond, c.Wake)
					return ErrRetry
				}
				handled.Add(1)
				c.Reply(reply)
				return nil
			}})
			const requests = 400
			go func() { _, _ = io.WriteString(peer, strings.Repeat(strings.Repeat("x", 40_000)+"\n", requests)) }()
			time.Sleep(time.Minute)
			if held := int(handled.Load()) * len(reply); held > 2*maxReplyBytes {
				t.Errorf("with waits %t, %d bytes of replies are held", waits, held)
			}
			_, err := io.CopyN(io.Discard, peer, int64(requests*len(reply)))
			must(t, err)
		})
	}
}

func TestWaitingFrameBoundsInputAndPausesTheIdleClock(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, peer := overPipe(t)
		c.SetIdleTimeout(time.Second)
		serve(t, c, lines{handle: func(string) error { return ErrRetry }})
		must(t, peer.SetWriteDeadline(time.Now().Add(5*time.Second)))
		if n, _ := io.WriteString(peer, strings.Repeat("frame\n", maxReadAhead)); n < maxReadAhead || n > 2*maxReadAhead {
			t.Errorf("%d bytes were read, want about %d", n, maxReadAhead)
		}
		must(t, c.Interrupted())
	})
}

func TestIdleTimeoutCountsFromTheLastByte(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, peer := overPipe(t)
		c.SetIdleTimeout(10 * time.Second)
		ended := serve(t, c, lines{})
		for range 3 {
			time.Sleep(9 * time.Second)
			write(t, peer, "x")
		}
		last := time.Now()
		err := await(t, ended)
		if !errors.Is(err, ErrIdle) || time.Since(last).Round(time.Second) != 10*time.Second {
			t.Errorf("ended with %v after %s of silence, want ErrIdle after 10s", err, time.Since(last))
		}
	})
}

func TestOnlyAPeerThatTakesNothingIsStalled(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, peer := overPipe(t)
		ended, stalled := serve(t, c, lines{}), errors.New("stalled")
		offer(c, strings.Repeat("x", 1000))
		c.InterruptIfStalled(stalled)
		for range 10 {
			time.Sleep(stallTimeout / 2)
			_, err := peer.Read(make([]byte, 1))
			must(t, err)
		}
		must(t, c.Interrupted())
		if err := await(t, ended); !errors.Is(err, stalled) {
			t.Errorf("ended with %v, want the stall", err)
		}
	})
}

func TestAPeerThatIsBehindWhenItDisconnectsGetsTheRest(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, peer := overPipe(t)
		serve(t, c, lines{handle: func(string) error {
			c.Reply([]byte("the rest"))
			return ErrDone
		}})
		write(t, peer, "goodbye\n")
		time.Sleep(5 * closeTimeout)
		if got, _ := io.ReadAll(peer); string(got) != "the rest" {
			t.Errorf("got %q, want the rest", got)
		}
	})
}

func TestALargeFrameThatWaitsGivesWayToOthers(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		budget, frame, handled := new(Budget), strings.Repeat("x", 8*unbudgetedInput)+"\n", make(chan bool, 1)
		held, heldPeer := overPipe(t)
		other, otherPeer := overPipe(t)
		held.SetBudget(budget)
		other.SetBudget(budget)
		ended := serve(t, held, lines{handle: func(string) error { return ErrRetry }})
		serve(t, other, lines{handle: func(string) error {
			handled <- true
			return nil
		}})
		write(t, heldPeer, frame)
		time.Sleep(10 * maxFramePause)
		must(t, held.Interrupted()) // nobody needs its memory yet

		go func() { _, _ = io.WriteString(otherPeer, frame) }()
		await(t, handled)
		if !errors.Is(await(t, ended), errBlockedFrame) {
			t.Errorf("the waiting connection ended with %v", held.Interrupted())
		}
	})
}

func TestAReleasedBudgetIsTakenAtOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		budget, start, handled := new(Budget), strings.Repeat("x", 8*unbudgetedInput), make(chan string, 2)
		first, firstPeer := overPipe(t)
		second, secondPeer := overPipe(t)
		for _, c := range []*Conn{first, second} {
			c.SetBudget(budget)
			serve(t, c, collect(handled))
		}
		write(t, firstPeer, start)
		go func() { _, _ = io.WriteString(secondPeer, start+"\n") }()
		synctest.Wait()
		if len(handled) != 0 {
			t.Fatal("the second frame was read while the first had all of the budget")
		}
		write(t, firstPeer, "\n")
		synctest.Wait()
		if len(handled) != 2 {
			t.Errorf("%d frames were handled with no time passing, want both", len(handled))
		}
	})
}

func TestAFrameThatStopsArrivingGivesWayToOthers(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		budget, start, handled := new(Budget), strings.Repeat("x", 8*unbudgetedInput), make(chan string, 1)
		stalled, stalledPeer := overPipe(t)
		other, otherPeer := overPipe(t)
		stalled.SetBudget(budget)
		other.SetBudget(budget)
		ended := serve(t, stalled, lines{})
		serve(t, other, collect(handled))
		write(t, stalledPeer, start)
		lastByte := time.Now()
		time.Sleep(maxFramePause / 4)
		go func() { _, _ = io.WriteString(otherPeer, start+"\n") }()
		await(t, handled)
		waited := time.Since(lastByte).Round(time.Millisecond)
		err := await(t, ended)
		if !errors.Is(err, errStalledFrame) || waited != maxFramePause {
			t.Errorf("the stalled connection ended with %v after %s, want errStalledFrame after %s", err, waited, maxFramePause)
		}
	})
}
