package wire

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/name"
)

// This file is how a connection opens: each end sends the preamble, and then a Hello or a refusal.

// These are the versions of the protocol that this release speaks.
const (
	OldestVersion = 1
	NewestVersion = 1
)

// The preamble is text that ends as a STOMP frame does, so that a server of another protocol answers it at once.
const (
	magic           = "TRESTLE-BRIDGE "
	preambleEnd     = "\n\n\x00"
	maxPreambleSize = 64
)

// AppendPreamble appends what each end sends first, which names the protocol and its versions.
func AppendPreamble(dst []byte) []byte {
	return fmt.Appendf(dst, "%s%d %d%s", magic, OldestVersion, NewestVersion, preambleEnd)
}

// ReadPreamble returns the length of the preamble at the start of b, or 0 if more bytes are needed.
// It fails if the peer is no bridge, or shares no version of the protocol with this release.
func ReadPreamble(b []byte) (int, error) {
	end := bytes.Index(b, []byte(preambleEnd))
	isBridge := bytes.HasPrefix(b, []byte(magic[:min(len(magic), len(b))]))
	switch {
	case !isBridge && bytes.Contains(b, []byte("ActiveMQ")):
		return 0, errors.New("the peer speaks ActiveMQ's OpenWire; write it as openwire:// and add routes, or name a gateway's bridge:// listener")
	case !isBridge, end < 0 && len(b) > maxPreambleSize:
		firstLine, _, _ := bytes.Cut(b, []byte("\n"))
		return 0, fmt.Errorf("the peer is no bridge: it began with %.20q; both ends must use a gateway's bridge:// listener", firstLine)
	case end < 0:
		return 0, nil
	}
	versions := b[len(magic):end]
	var oldest, newest int
	_, err := fmt.Sscanf(string(versions), "%d %d", &oldest, &newest)
	if err != nil || oldest > NewestVersion || newest < OldestVersion {
		return 0, fmt.Errorf("the peer speaks bridge protocol versions %.20q, and this gateway %d to %d; upgrade the older of the two",
			versions, OldestVersion, NewestVersion)
	}
	return end + len(preambleEnd), nil
}

const (
	// minTimeout keeps a peer from asking for a flood of heartbeats.
	minTimeout = 10 * time.Millisecond
	// maxTimeoutMillis keeps a timeout within the range of a time.Duration.
	maxTimeoutMillis = 1 << 40
)

// Settings are the settings of a bridge, which the end that dials decides for both ends.
type Settings struct {
	Name    string
	Duplex  bool
	Timeout time.Duration
	routing.Options
	// Leaf says that the end which dials is a leaf. Its names have Prefix before them, in every frame and at the other end.
	Leaf   bool
	Prefix name.Mount
}

// AppendLeaf appends the fields that only a leaf's settings have. They come last, where a release that knows no leaves ignores them.
func AppendLeaf(w field.Writer, s *Settings) field.Writer {
	if !s.Leaf {
		return w
	}
	return w.Bool(true).Text(string(s.Prefix))
}

// ReadLeaf reads what AppendLeaf wrote.
func ReadLeaf(r *field.Reader, s *Settings) {
	if !r.More() {
		return
	}
	s.Leaf, s.Prefix = r.Bool(), name.Mount(r.Text())
	if parsed, _ := name.ParseMount(string(s.Prefix)); parsed != s.Prefix {
		r.Fail()
	}
}

// AppendSettings appends the fields of a bridge's settings.
func AppendSettings(w field.Writer, s *Settings) field.Writer {
	w = w.Text(s.Name).Bool(s.Duplex).Int(s.Timeout.Milliseconds())
	return appendOptions(w, &s.Options)
}

// ReadSettings reads what AppendSettings wrote.
func ReadSettings(r *field.Reader) (s Settings) {
	s.Name = r.Text()
	s.Duplex = r.Bool()
	s.Timeout = time.Duration(min(r.Uint(), maxTimeoutMillis)) * time.Millisecond
	s.Options = readOptions(r)
	return s
}

func (s *Settings) areLegal() bool {
	return legalName.MatchString(s.Name) && s.TTL >= 1 && s.Timeout >= minTimeout
}

// A Hello is the first frame of each end, and says which gateway that is.
type Hello struct {
	Gateway string
	// Identity tells the gateway's store from any other, and Epoch tells this run of it from others.
	Identity, Epoch uint64

	// The end that dials sets all of Settings. The other end sets only Limited, Granted and Exclude, to say what may be sent to it,
	// and Leaf, to say that it has understood that.
	Settings Settings

	// Only the end that dials sets the rest. Bridges names all the bridges that it dials, so that its peer can retire any other.
	Bridges        []string
	User, Password string
}

// Append appends the Hello's frame.
func (h *Hello) Append(dst []byte) []byte {
	w := Begin(dst, TypeHello).Text(h.Gateway).Uint(h.Identity).Uint(h.Epoch)
	w = AppendSettings(w, &h.Settings)
	w = appendTexts(w, h.Bridges).Text(h.User).Text(h.Password)
	return End(AppendLeaf(w, &h.Settings), len(dst))
}

// ReadHello decodes the payload of a TypeHello frame. The settings must be complete if it comes from the end that has dialled.
func ReadHello(payload []byte, fromDialer bool) (Hello, error) {
	r := field.Read(payload)
	h := Hello{
		Gateway: readGateway(&r), Identity: r.Uint(), Epoch: r.Uint(),
		Settings: ReadSettings(&r),
		Bridges:  readTexts(&r), User: r.Text(), Password: r.Text(),
	}
	ReadLeaf(&r, &h.Settings)
	if fromDialer && !h.Settings.areLegal() {
		r.Fail()
	}
	return h, r.Err()
}

// AppendRefusal appends a frame that says why the connection is about to close. It may also come later than a Hello.
func AppendRefusal(dst []byte, reason string) []byte {
	return End(Begin(dst, TypeRefusal).Text(reason), len(dst))
}
