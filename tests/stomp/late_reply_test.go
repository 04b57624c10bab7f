package stomp_test

import "testing"

func TestReplyToARequesterThatLeftDoesNotBlockTheService(t *testing.T) {
	t.Parallel()
	for name, headers := range map[string][]string{
		"plain": nil, "transient": {transient}, "in a transaction": {"transaction:t"}, "delayed": {"AMQ_SCHEDULED_DELAY:1"},
	} {
		t.Run(name, func(t *testing.T) {
			g := start(t)
			gone, waiting := g.STOMP().Subscribe("0", "/temp-queue/r"), g.STOMP().Subscribe("0", "/temp-queue/r")
			gone.Send("/queue/rpc", "first", "reply-to:/temp-queue/r")
			gone.Drop()
			waiting.Send("/queue/rpc", "second", "reply-to:/temp-queue/r")
			worker := g.STOMP().Subscribe("0", "/queue/rpc", individual)
			for _, request := range worker.ExpectAll("first", "second") {
				worker.Request("BEGIN", "", "transaction:t")
				worker.Send(request.Get("reply-to"), "to the "+request.Body, headers...)
				worker.Ack(request, "transaction:t")
				worker.Request("COMMIT", "", "transaction:t")
			}
			waiting.Expect("to the second")
			awaitDepth(t, g, "/queue/rpc", 0)
			wantDropped(t, g, "ended_destination", 1)
		})
	}
}

func TestTransactionCommitsThoughItsRequesterLeftAfterTheSend(t *testing.T) {
	g := start(t)
	requester, worker := g.STOMP(), g.STOMP()
	worker.Request("BEGIN", "", "transaction:t")
	worker.Send(replyAddress(g, requester, "/temp-queue/r"), "answer", "transaction:t")
	worker.Send("/queue/log", "done", "transaction:t")
	requester.Drop()
	worker.Request("COMMIT", "", "transaction:t")
	drain(t, g, "/queue/log", "done")
	wantDropped(t, g, "ended_destination", 1)
}

func TestTemporaryQueuesShareOneDeadLetterQueue(t *testing.T) {
	g := start(t, noRedelivery)
	for _, n := range numbers(0, 3) {
		c := g.STOMP().Subscribe("0", "/temp-queue/r", individual)
		c.Send("/temp-queue/r", n)
		c.Nack(c.Expect(n))
		c.Drop()
	}
	if queues := g.Status().Queues; queues != 1 {
		t.Errorf("%d queues are left, want 1", queues)
	}
	drain(t, g, "/queue/DLQ.$temp", numbers(0, 3)...)
}
