package link

import (
	"strconv"
	"testing"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core/name"
)

func TestPeerCannotMakeEndlessFlows(t *testing.T) {
	t.Parallel()
	var l Link
	for i := range maxFlows + 10 {
		l.credits.setWindow(wire.Flow{Gateway: strconv.Itoa(i)}, 0)
	}
	used := wire.Flow{Dest: name.Parse("/topic/t")}
	credit := l.Credit(used)
	if len(l.credits.byFlow) != maxFlows+1 || l.credits.setWindow(used, 7) != credit || credit.Free(0) != 7 {
		t.Errorf("%d flows, and one that has been sent on has room for %d", len(l.credits.byFlow), credit.Free(0))
	}
	l.credits.reset()
	l.RetireIdleFlows()
	if len(l.credits.byFlow) > 0 {
		t.Errorf("%d flows outlive the connection", len(l.credits.byFlow))
	}
}

func TestEndlessUpdateIsRefused(t *testing.T) {
	t.Parallel()
	var c Conn
	page := make([]byte, 1<<20)
	page[0] = 1 // more is to come
	pages := 0
	for pages <= 2*wire.FrameLimit/len(page) && c.takeUpdate(page) == nil {
		pages++
	}
	if want := wire.FrameLimit / len(page); pages != want {
		t.Errorf("%d pages are taken, want %d", pages, want)
	}
}
