package schedule_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/schedule"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/memory"
)

// A gateway runs a Scheduler on a fake clock. It has one queue, named "small", which has room for one message of one byte.
type gateway struct {
	*testing.T
	*schedule.Scheduler
	store *memory.Store
	ids   record.IDs
	small []queue.Target
	stop  func()

	mu        sync.Mutex
	published []message.Message // by the commits since the last call of expect
	commits   int
	broken    bool
	refusal   error // is the answer about the sender of a repeating message
}

func run(t *testing.T, test func(*gateway)) {
	synctest.Test(t, func(t *testing.T) { test(start(t, memory.New(), 1)) })
}

func start(t *testing.T, store *memory.Store, runs uint64) *gateway {
	g := &gateway{T: t, store: store}
	g.ids.BeginRun(runs)
	small := new(queue.Queue)
	small.Init(queue.NewEnv(nil, store, &g.ids, zerolog.Nop()), queue.Config{Properties: queue.Properties{Durable: true, Reserves: true}})
	small.SetRules(queue.Rules{MaxBytes: int64(newMessage("small", "a").Size())})
	g.small = []queue.Target{{Queue: small, MaxQoS: 2, Reserves: true}}
	never := func() bool { return false }
	g.Scheduler = schedule.New(schedule.Config{
		Store: store, IDs: &g.ids, Log: zerolog.Nop(), CheckSender: g.checkSender, DiskLow: never, HasLostStore: never,
		NewPublisher: func() schedule.Publisher { return &publisher{gateway: g} },
	})
	stop := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() { g.Scheduler.Run(stop) })
	g.stop = sync.OnceFunc(func() {
		close(stop)
		running.Wait()
	})
	t.Cleanup(g.stop)
	synctest.Wait()
	return g
}

func (g *gateway) restartAfter(downtime time.Duration) *gateway {
	g.stop()
	time.Sleep(downtime)
	return start(g.T, g.store.Reopen(), record.RunOf(g.ids.Last())+1)
}

func (g *gateway) locked(work func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	work()
}

// sender has scheduled every message.
var sender = schedule.Sender{Principal: &access.Principal{User: "ann", Source: access.Token, Roles: []string{"clerk"}}, ClientID: "c1"}

func (g *gateway) checkSender(from schedule.Sender, _ name.Name) (err error) {
	if !from.IsStoredLike(sender.Principal) || from.ClientID != sender.ClientID {
		g.Errorf("the sender came back as %#v with client id %q", from.Principal, from.ClientID)
	}
	g.locked(func() { err = g.refusal })
	return err
}

// A publisher commits all that it has been given at each Sync.
type publisher struct {
	gateway   *gateway
	batch     storage.Batch
	committed []func()
	sent      []message.Message
}

func (p *publisher) Now() int64    { return message.Now() }
func (p *publisher) Pace() error   { return nil }
func (p *publisher) Dropped(error) { p.sent = append(p.sent, *newMessage("", "dropped")) }

func (p *publisher) DeadLetter(*message.Message, string) {
	p.sent = append(p.sent, *newMessage("", "dead"))
}

func (p *publisher) Stage(_ int, write func(*storage.Batch), committed func()) {
	write(&p.batch)
	if committed != nil {
		p.committed = append(p.committed, committed)
	}
}

func (p *publisher) Publish(m *message.Message, turn *queue.Turn) error {
	if m.Dest.Path == "small" {
		if err := queue.Reserve(p.gateway.small, newMessage("small", string(m.Body)), turn); err != nil {
			return err
		}
	}
	p.sent = append(p.sent, *m)
	return nil
}

func (p *publisher) Sync() (err error) {
	g := p.gateway
	defer func() { *p = publisher{gateway: g} }()
	g.locked(func() {
		if g.broken {
			err = errors.New("the power is cut")
			return
		}
		if p.batch.Size() > 0 {
			g.commits++
			err = g.store.Commit(&p.batch)
		}
		g.published = append(g.published, p.sent...)
	})
	if err != nil {
		return err
	}
	for _, committed := range p.committed {
		committed()
	}
	return nil
}

func newMessage(dest, body string) *message.Message {
	return &message.Message{ID: message.ID{Origin: 1, Seq: 2}, Dest: name.OfQueue(dest), Timestamp: message.Now(), QoS: 1, Body: []byte(body)}
}

func (g *gateway) add(m *message.Message, plan schedule.Plan) {
	g.Helper()
	p := &publisher{gateway: g}
	g.Add(p, m, plan, sender)
	if err := p.Sync(); err != nil {
		g.Fatal(err)
	}
	synctest.Wait()
}

// expect lets some milliseconds pass, and checks the bodies of what has been published since the last call.
func (g *gateway) expect(millis int, want ...string) (published []message.Message) {
	g.Helper()
	time.Sleep(time.Duration(millis) * time.Millisecond)
	synctest.Wait()
	g.locked(func() { published, g.published = g.published, nil })
	var got []string
	for _, m := range published {
		got = append(got, fmt.Sprintf("%.10s", m.Body))
	}
	if !slices.Equal(got, want) {
		g.Fatalf("%q were published, want %q", got, want)
	}
	return published
}

func (g *gateway) expectJobs(want int64) {
	g.Helper()
	var count, bytes int64
	err := record.Walk(g.store, record.SpaceDelayed, record.JoinPieces(g.store, func(r storage.Record) error {
		count++
		bytes += int64(len(r.Value))
		return nil
	}))
	if err != nil || count != want || g.Count() != count || g.Bytes() != bytes {
		g.Errorf("the store has %d jobs of %d bytes, and the scheduler counts %d of %d; want %d: %v", count, bytes, g.Count(), g.Bytes(), want, err)
	}
}

func TestMessagesArePublishedAtTheirTimesAndInOrder(t *testing.T) {
	run(t, func(g *gateway) {
		g.add(newMessage("q", "late"), schedule.Plan{Delay: 60_000})
		g.add(newMessage("q", "a"), schedule.Plan{Delay: 100})
		g.add(newMessage("q", strings.Repeat("b", record.PieceSize)), schedule.Plan{Delay: 100})
		g.add(newMessage("q", "c"), schedule.Plan{Delay: 100})
		g.expect(99)
		g.expectJobs(4)
		g.expect(1, "a", "bbbbbbbbbb", "c")
		g.expect(59_899)
		g.expect(1, "late")
		g.expectJobs(0)
	})
}

func TestPublishedMessageHasItsJobIDAndANewLifetime(t *testing.T) {
	run(t, func(g *gateway) {
		m := newMessage("q", "a")
		m.Expires = m.Timestamp + 50
		m.Headers = m.Headers.AddText("AMQ_SCHEDULED_DELAY", "100").AddText("scheduledJobId", "forged").AddText("k", "v")
		g.add(m, schedule.Plan{Delay: 100, Period: 100, Repeats: 1})
		got := g.expect(100, "a")[0]
		want := message.Headers{}.AddText("k", "v").AddText("scheduledJobId", "1-2")
		if !slices.Equal(got.Headers, want) || got.Timestamp != message.Now() || got.Expires != message.Now()+50 {
			g.Errorf("published %q at %d, to expire at %d", got.Headers, got.Timestamp, got.Expires)
		}
	})
}

func TestRepeatsKeepTheirPaceAcrossARestart(t *testing.T) {
	run(t, func(g *gateway) {
		g.add(newMessage("q", "a"), schedule.Plan{Period: 100, Repeats: 3})
		g.add(newMessage("q", "late"), schedule.Plan{Delay: 1e9})
		g.expect(100, "a", "a")
		g = g.restartAfter(time.Minute)
		g.expect(99, "a")
		g.expectJobs(2)
		g.expect(1, "a")
		g.expect(1000)
		g.expectJobs(1)
	})
}

func TestMessageIsPublishedOnceThoughItsFirstCommitFails(t *testing.T) {
	run(t, func(g *gateway) {
		g.add(newMessage("q", "a"), schedule.Plan{Delay: 100})
		g.locked(func() { g.broken = true })
		g.expect(100)
		g = g.restartAfter(0)
		g.expect(0, "a")
		if g.commits != 1 {
			g.Errorf("the publish and the deletion took %d commits", g.commits)
		}
		g.expectJobs(0)
		g.restartAfter(0).expect(1000)
	})
}

func TestFullQueueHoldsUpOnlyItsOwnMessagesAndCostsNoWriting(t *testing.T) {
	run(t, func(g *gateway) {
		for i, body := range []string{"a", "b", "c"} {
			g.add(newMessage("small", body), schedule.Plan{Delay: int64(1 + i)})
		}
		g.add(newMessage("q", "other"), schedule.Plan{Delay: 10})
		g.expect(10, "a", "other")
		g.locked(func() { g.commits = 0 })
		g.expect(60_000)
		if g.commits != 0 {
			g.Errorf("the wait took %d commits", g.commits)
		}
		for _, body := range []string{"b", "c"} {
			queue.Unreserve(g.small, newMessage("small", "a"))
			g.expect(0, body)
		}
		g.expectJobs(0)
	})
}

func TestMessageThatNeverFitsIsDeadLettered(t *testing.T) {
	run(t, func(g *gateway) {
		g.add(newMessage("small", "too large"), schedule.Plan{Period: 1, Repeats: schedule.Forever})
		g.expect(10, "dead")
		g.expectJobs(0)
	})
}

func TestRepeatingMessageFollowsItsSendersPresentACL(t *testing.T) {
	run(t, func(g *gateway) {
		g.add(newMessage("q", "a"), schedule.Plan{Period: 5000, Repeats: schedule.Forever})
		g.add(newMessage("q", "once"), schedule.Plan{Delay: 20_000})
		g.expect(0, "a")
		g.locked(func() { g.refusal = limit.ErrWait })
		g.expect(7500)
		g.locked(func() { g.refusal = nil })
		g.expect(500, "a")
		g.locked(func() { g.refusal = access.ErrDenied })
		g.expect(20_000, "dropped", "once")
		g.expectJobs(0)
	})
}

// page goes on with a listing for at most size jobs.
func (g *gateway) page(l *schedule.Listing, size int) (jobs []*schedule.Job) {
	g.Helper()
	err := g.List(g.Context(), l, func(j *schedule.Job) schedule.Verdict {
		if len(jobs) == size {
			return schedule.Stopped
		}
		jobs = append(jobs, j)
		return schedule.Listed
	})
	if err != nil {
		g.Fatal(err)
	}
	return jobs
}

func TestListingEndsThoughJobsRepeatBetweenItsPages(t *testing.T) {
	run(t, func(g *gateway) {
		for _, dest := range []string{"a", "b", "c", "d", "e"} {
			g.add(newMessage(dest, ""), schedule.Plan{Delay: 10, Period: 10, Repeats: schedule.Forever})
		}
		g.add(newMessage("later", ""), schedule.Plan{Delay: 3_600_000})
		var listing schedule.Listing
		expectPage := func(want ...string) {
			g.Helper()
			time.Sleep(25 * time.Millisecond)
			synctest.Wait()
			var got []string
			for _, j := range g.page(&listing, 2) {
				got = append(got, j.Dest.Path)
			}
			if !slices.Equal(got, want) {
				g.Fatalf("the page is %q, want %q", got, want)
			}
		}
		expectPage("a", "b")
		second := listing.Next()
		expectPage("c", "d")
		listing.Seek(second)
		expectPage("c", "d")
		expectPage("e", "later")
		expectPage()
	})
}

func TestJobsAreListedAndCancelled(t *testing.T) {
	run(t, func(g *gateway) {
		g.add(newMessage("q", "b"), schedule.Plan{Delay: 200, Period: 7, Repeats: 2})
		g.add(newMessage("q", "a"), schedule.Plan{Delay: 100})
		var listing schedule.Listing
		jobs := append(g.page(&listing, 1), g.page(&listing, 5)...)
		if len(jobs) != 2 {
			g.Fatalf("the list has %d jobs", len(jobs))
		}
		if j := jobs[1]; j.Due != message.Now()+200 || j.Period != 7 || j.Repeats != 2 || j.User != "ann" || schedule.MayHavePlan(&j.Message) {
			g.Errorf("the second job is %+v", j)
		}
		count, err := g.Cancel(g.Context(), func(j *schedule.Job) bool { return j.Repeats > 0 })
		if count != 1 || err != nil {
			g.Errorf("cancelled %d jobs: %v", count, err)
		}
		g.expect(1000, "a")
		g.expectJobs(0)
	})
}

func TestPlanOf(t *testing.T) {
	for _, tc := range []struct {
		headers string
		want    schedule.Plan
		fault   string
	}{
		{"", schedule.Plan{}, ""},
		{"CRON= ", schedule.Plan{}, ""},
		{"DELAY= 5 ,PERIOD=6,REPEAT=-1", schedule.Plan{Delay: 5, Period: 6, Repeats: schedule.Forever}, ""},
		{"REPEAT=1000", schedule.Plan{Repeats: 1000}, ""},
		{"REPEAT=1001", schedule.Plan{}, "give AMQ_SCHEDULED_PERIOD"},
		{"REPEAT=-1", schedule.Plan{}, "give AMQ_SCHEDULED_PERIOD"},
		{"DELAY=-1", schedule.Plan{}, "whole number from 0"},
		{"DELAY=soon", schedule.Plan{}, "whole number from 0"},
		{"PERIOD=281474976710657", schedule.Plan{}, "whole number from 0"},
		{"CRON=0 * * * *", schedule.Plan{Cron: "0 * * * *"}, ""},
		{"CRON=hourly", schedule.Plan{}, "cannot be read"},
		{"CRON=0 0 30 2 *", schedule.Plan{}, "names no time"},
	} {
		var m message.Message
		for header := range strings.SplitSeq(tc.headers, ",") {
			if key, value, ok := strings.Cut(header, "="); ok {
				m.Headers = m.Headers.AddText("AMQ_SCHEDULED_"+key, value)
			}
		}
		got, err := schedule.PlanOf(&m)
		if tc.fault != "" && (err == nil || !strings.Contains(err.Error(), tc.fault)) {
			t.Errorf("%q gave %v, want an error with %q", tc.headers, err, tc.fault)
		}
		if tc.fault == "" && (err != nil || got != tc.want || got.IsImmediate() != (got == schedule.Plan{})) {
			t.Errorf("%q gave %+v, %v; want %+v", tc.headers, got, err, tc.want)
		}
	}
}
