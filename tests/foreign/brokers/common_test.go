package brokers_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/brokertest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// cases are tests that may run side by side at one peer, by their names.
type cases map[string]func(*testing.T, *site)

// commonCases hold for every peer and protocol.
var commonCases = cases{
	"Queues":              testQueues,
	"Topics":              testTopics,
	"CutsAndKills":        testCutsAndKills,
	"RefusedMessage":      testRefusedMessage,
	"RefusedSubscription": testRefusedSubscription,
	"WrongPassword":       testWrongPassword,
	"LongMessages":        testLongMessages,
	"TemporaryReply":      testTemporaryReply,
}

func (all cases) with(more cases) cases {
	both := maps.Clone(all)
	maps.Copy(both, more)
	return both
}

// run returns when all the cases have ended.
func (all cases) run(t *testing.T, p *peer, scheme string) {
	t.Run(scheme, func(t *testing.T) {
		for name, test := range all {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, newSite(t, p, scheme))
			})
		}
	})
}

func testQueues(t *testing.T, s *site) {
	s.start(s.route("in", "/queue/in"), s.route("out", "/queue/out.>"))
	here, there := s.STOMP(), s.atPeer()
	expires := time.Now().Add(time.Hour).UnixMilli()
	headers := []string{
		"persistent:true", "priority:7", "correlation-id:order 7", "content-type:image/png", "reply-to:/queue/answers",
		"colour:grün: \\", "type:order", fmt.Sprint("expires:", expires),
	}
	const body = "\x00\xff bytes"
	there.Send(s.remote("/queue/in"), body, headers...)
	expectHeaders(t, here.Subscribe("in", "/queue/in").Expect(body), headers...)
	here.Send("/queue/out.a", body, headers...)
	expectHeaders(t, there.Subscribe("out", s.remote("/queue/out.a")).Expect(body), headers...)

	there.Send(s.remote("/queue/in"), "", "persistent:true")
	here.Expect("")
	here.Send("/queue/out.a", "transient", "persistent:false")
	if f := there.Expect("transient"); f.Get("persistent") == "true" {
		t.Errorf("got %s, want a transient message", f.Head)
	}
	s.awaitLink("the backlog is settled", func(l link) bool { return l.Backlog == 0 })

	// What the gateway has acknowledged does not come again.
	s.Stop()
	there.Send(s.remote("/queue/in"), "last")
	there.Subscribe("in", s.remote("/queue/in")).Expect("last")
}

func testTopics(t *testing.T, s *site) {
	s.start(s.route("both", "/topic/plant.>")).awaitUp()
	here, there := s.STOMP().Subscribe("all", "/topic/plant.>"), s.atPeer().Subscribe("one", s.remote("/topic/plant.7.temp"))
	here.Send("/topic/plant.7.temp", "out")
	here.Expect("out")
	there.Expect("out")
	there.Send(s.remote("/topic/plant.7.temp"), "in", "persistent:true")
	there.Expect("in")
	expectHeaders(t, here.Expect("in"), "destination:/topic/plant.7.temp") // An echo would have come first.

	// The peer collects for the bridge while that is away.
	s.Stop()
	s.cable.Bar()
	there.Send(s.remote("/topic/plant.8"), "meanwhile", "persistent:true")
	s.Start()
	here = s.STOMP().Subscribe("all", "/topic/plant.>")
	here.Send("/topic/plant.7.temp", "waiting")
	here.Expect("waiting")
	s.cable.Restore()
	here.Expect("meanwhile")
	there.Expect("waiting")
}

// withBacklogs starts a bridge that has some numbers to move each way. A small window and a slow cable keep it at that for a while.
func withBacklogs(s *site, count int) {
	s.cable.Bar()
	s.cable.Delay(20 * time.Millisecond)
	s.options = "max_in_flight = 5"
	s.start(s.route("in", "/queue/in"), s.route("out", "/queue/out"))
	sendNumbers(s.atPeer(), s.remote("/queue/in"), 0, count)
	sendNumbers(s.STOMP(), "/queue/out", 0, count)
	s.cable.Restore()
}

func (s *site) awaitArrivals(count int) {
	s.t.Helper()
	gatewaytest.Until(s.t, "messages have come in", func() bool { return s.Destination("/queue/in").Depth >= count })
}

func (s *site) expectBacklogs(count int) {
	s.t.Helper()
	expectNumbers(s.t, s.STOMP().Subscribe("in", "/queue/in"), count)
	expectNumbers(s.t, s.atPeer().Subscribe("out", s.remote("/queue/out")), count)
}

func testCutsAndKills(_ *testing.T, s *site) {
	const count = 120
	withBacklogs(s, count)
	s.awaitArrivals(20)
	s.cable.Cut()
	s.cable.Restore()
	s.awaitArrivals(50)
	// The messages that come while the disk is held are lost in the crash, and must not have been acknowledged.
	s.Disk.Hold()
	carried := s.cable.Carried(gatewaytest.Back)
	s.atPeer().Send(s.remote("/queue/in"), fmt.Sprint(count), "persistent:true")
	gatewaytest.Until(s.t, "a commit is held", func() bool { return s.Disk.Holding() || s.cable.Carried(gatewaytest.Back) > carried })
	s.Crash()
	s.STOMP().Send("/queue/out", fmt.Sprint(count))
	s.expectBacklogs(count + 1)
}

// testKilledPeer must run alone. It kills the peer under one bridge for each scheme.
func testKilledPeer(t *testing.T, p *peer, schemes ...string) {
	t.Run("KilledPeer", func(t *testing.T) {
		const count = 120
		var sites []*site
		for _, scheme := range schemes {
			s := newSite(t, p, scheme)
			// A killed RabbitMQ 3.10 sometimes loses the queue that was declared last, with its confirmed messages.
			// So the last is one that the test does not use.
			for _, queue := range []string{"/queue/in", "/queue/out", "/queue/unused"} {
				s.atPeer().Subscribe("declaring", s.remote(queue)).Disconnect()
			}
			withBacklogs(s, count)
			s.cable.Cut()
			sites = append(sites, s)
		}
		for _, s := range sites {
			s.cable.Restore()
		}
		for _, s := range sites {
			s.awaitArrivals(20)
		}
		p.crash()
		for _, s := range sites {
			s.expectBacklogs(count)
		}
	})
}

func testRefusedMessage(t *testing.T, s *site) {
	permitted, forbidden := "/queue/"+brokertest.Permitted+"."+s.prefix, "/queue/forbidden."+s.prefix
	s.user = brokertest.Limited
	s.start(plainRoute("out", "/queue/*."+s.prefix)).awaitUp()
	here := s.STOMP()
	here.Send(forbidden, "refused")
	here.Send(permitted, "behind it")
	s.atPeer().Subscribe("out", permitted).Expect("behind it")
	dead := here.Subscribe("dead", "/queue/DLQ.forbidden."+s.prefix).Expect("refused")
	cause := strings.ToLower(dead.Get("dlqDeliveryFailureCause"))
	if !strings.Contains(cause, "not authori") && !strings.Contains(cause, "access_refused") {
		t.Errorf("the cause is %q, want the peer's words", cause)
	}
}

func testRefusedSubscription(_ *testing.T, s *site) {
	s.user = brokertest.Limited
	s.start(s.route("in", "/queue/in")).awaitDown("subscription")
}

func testWrongPassword(t *testing.T, s *site) {
	s.password = "not-the-password"
	l := s.start(s.route("in", "/queue/in")).awaitDown("the peer has refused the login")
	if strings.Contains(l.Reason+s.Log(), s.password) {
		t.Errorf("the password is in the reason %q, or in the log", l.Reason)
	}
}

func testLongMessages(_ *testing.T, s *site) {
	// There are more long messages than the window holds. The last is too long even to be read.
	s.settings, s.options = "[limits]\nmax_message_size = \"1KiB\"", "max_in_flight = 2"
	there := s.atPeer()
	var long []string
	for i := range 7 {
		long = append(long, strings.Repeat(fmt.Sprint(i), 2000))
	}
	long = append(long, strings.Repeat("x", 2200<<10))
	for i, body := range long {
		there.Send(s.remote("/queue/in"), body, "persistent:true")
		sendNumbers(there, s.remote("/queue/in"), i, i+1)
	}
	s.start(s.route("in", "/queue/in"))
	here := s.STOMP().Subscribe("in", "/queue/in")
	here.ExpectAll(gatewaytest.Numbers(0, len(long))...)
	s.awaitStalled("limits.max_message_size")
	s.Stop()
	there.Subscribe("in", s.remote("/queue/in"))
	for range long {
		if body := there.Message().Body; !slices.Contains(long, body) {
			s.t.Fatalf("got %.20q, want a long message", body)
		}
	}
}

func testTemporaryReply(_ *testing.T, s *site) {
	s.start(s.route("in", "/queue/service"), plainRoute("out", "/queue/$reply.old.>"))
	asker := s.atPeer()
	if !strings.HasPrefix(asker.Connected.Get("server"), "RabbitMQ") { // RabbitMQ subscribes by itself.
		asker.Subscribe("answers", "/temp-queue/answers")
	}
	asker.Send(s.remote("/queue/service"), "question", "reply-to:/temp-queue/answers")
	service := s.STOMP().Subscribe("service", "/queue/service")
	service.Send(service.Expect("question").Get("reply-to"), "answer")
	asker.Expect("answer")
}
