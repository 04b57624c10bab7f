package bridge

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// A conn is one connection of a link. Only its reader touches it, but where a field says otherwise.
type conn struct {
	network *Network
	socket  *transport.Conn
	client  *core.Client
	bridge  *Bridge // nil if the peer dialled

	user   string  // that a peer that dialled has logged in as
	grants *Grants // that user's, or nil for anything

	hasPreamble bool
	helloTimer  *time.Timer
	link        *link          // nil until the peer has said who it is
	update      routing.Update // whose last frame has yet to come
	updateBytes int
	nextProbe   uint64    // the id of the peer's probe of the next update, or 0
	probes      probes    // that it has sent; any goroutine may use them
	sender      *sender   // if messages leave
	receiver    *receiver // if messages come

	upAt   atomic.Pointer[time.Time] // once demand has been exchanged
	closed chan struct{}
}

// A refusal is the reason that the peer gave for closing.
type refusal string

func (r refusal) Error() string { return "the peer says: " + string(r) }

// Serve runs a link on a connection that a peer has opened, until that ends.
func (n *Network) Serve(socket *transport.Conn) {
	c := &conn{network: n, socket: socket}
	err := c.run(n.opts.HelloTimeout)
	// A link reports its own end, and so does a bridge of this gateway.
	if c.link == nil && !errors.Is(err, errSelf) && !transport.IsOrderly(err) && !errors.Is(err, core.ErrStopped) && n.refusals.isNew(err.Error()) {
		n.opts.Log.Warn().Stringer("from", socket.RemoteAddr()).Err(err).Msg("refused a bridge")
	}
}

func (c *conn) run(patience time.Duration) error {
	c.client, c.closed = c.network.broker.Connect(nil), make(chan struct{})
	c.helloTimer = time.AfterFunc(patience, func() {
		c.socket.Interrupt(fmt.Errorf("the peer did not answer as a bridge within %s", patience))
	})
	if c.bridge != nil {
		c.network.change(func() { c.send(c.hello().Append(wire.AppendPreamble(nil))) })
	}
	err := c.socket.Serve(c)
	c.helloTimer.Stop()
	if errors.Is(err, transport.ErrIdle) {
		err = fmt.Errorf("nothing came for %s, the bridge's timeout", c.link.settings.Timeout)
	}
	if c.link != nil {
		c.leave(err)
	}
	if _, theirs := errors.AsType[refusal](err); !theirs && !transport.IsOrderly(err) {
		if !c.hasPreamble && c.bridge == nil {
			c.send(wire.AppendPreamble(nil))
		}
		c.send(wire.AppendRefusal(nil, err.Error()))
	}
	c.socket.Close()
	return err
}

// send may be called from any goroutine.
func (c *conn) send(frames []byte) {
	c.socket.Reply(frames)
	c.socket.Flush()
}

// Handle implements transport.Handler.
func (c *conn) Handle(input []byte) (consumed int, err error) {
	if !c.hasPreamble {
		if consumed, err = wire.ReadPreamble(input); consumed == 0 {
			return 0, err
		}
		if c.hasPreamble = true; c.bridge == nil {
			c.send(wire.AppendPreamble(nil))
		}
	}
	for {
		limit := wire.FrameLimit
		if c.link == nil {
			limit = wire.HelloLimit
		}
		t, payload, length, err := wire.Read(input[consumed:], limit)
		if length > 0 {
			err = c.handle(t, payload)
		}
		if length == 0 || err != nil {
			if errors.Is(err, field.ErrMalformed) {
				err = fmt.Errorf("a frame of type %d cannot be read: %w", t, err)
			}
			return consumed, err
		}
		consumed += length
	}
}

func (c *conn) handle(t wire.Type, payload []byte) error {
	if c.receiver != nil && (t == wire.TypeNumbered || t == wire.TypeTransient) {
		return c.receiver.arrive(t, payload)
	}
	r := field.Read(payload)
	switch s := c.sender; {
	case t == wire.TypeRefusal:
		return refusal(fmt.Sprintf("%.500s", r.Text()))
	case t == wire.TypeHello && c.link == nil:
		return c.join(payload)
	case t == wire.TypeProbe && s != nil:
		c.takeProbe(r.Uint())
	case t == wire.TypeHeard && c.receiver != nil:
		c.probeHeard(r.Uint())
	case t == wire.TypeFetched && c.link != nil:
		c.probeFetched(r.Uint())
	case t == wire.TypeBarrier && c.receiver != nil:
		return c.passBarrier(payload)
	case c.link != nil && (t == wire.TypeBeat || t >= wire.Optional):
	case t == wire.TypeStart && c.receiver != nil && !c.receiver.started:
		c.receiver.start(progress{r.Uint(), r.Uint(), r.Uint()})
		c.markUp()
	case t == wire.TypeResume && s != nil:
		s.resumeAt = progress{r.Uint(), r.Uint(), r.Uint()}
	case t == wire.TypeUpdate && s != nil:
		return c.hear(payload)
	case t == wire.TypeSynced && s != nil && s.outbox == nil:
		return s.start()
	case t == wire.TypeAck && s != nil:
		return s.acknowledged(r.Uint())
	case t == wire.TypeWindow && s != nil:
		return s.setWindow(payload)
	case t == wire.TypePause && s != nil:
		c.link.credit.paused.Store(r.Bool())
	default:
		return fmt.Errorf("a frame of type %d is not expected here", t)
	}
	return r.Err()
}

func (c *conn) hear(payload []byte) error {
	if c.updateBytes += len(payload); c.updateBytes > wire.FrameLimit {
		return fmt.Errorf("the peer describes a gateway's demand in more than %d bytes", wire.FrameLimit)
	}
	more, err := wire.ReadUpdate(&c.update, payload)
	if more || err != nil {
		return err
	}
	n, update, probe := c.network, c.update, c.nextProbe
	c.update, c.updateBytes, c.nextProbe = routing.Update{}, 0, 0
	event := func(s *routing.State) routing.Work { return s.Hear(c.link.peer, &update) }
	n.change(func() {
		if probe == 0 {
			n.route(event)
		} else {
			n.routeProbed(update.Gateway, c.answering(probe), event)
		}
	})
	return nil
}

// EndBatch implements transport.Handler.
func (c *conn) EndBatch() error {
	if c.receiver != nil {
		c.receiver.endBatch()
	}
	err := c.client.Flush()
	if c.sender != nil {
		c.sender.endBatch()
	}
	return err
}
