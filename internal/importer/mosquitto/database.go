package mosquitto

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strings"
)

// This file reads a mosquitto.db. After a header come chunks, each with its type and length. A chunk's body is a
// C struct and then its strings. Integers are big-endian, except those of 64 bits, which are in the writer's order.

const magic = "\x00\xb5\x00mosquitto db"

const (
	chunkSettings = iota + 1
	chunkMessage
	chunkEntry
	chunkRetained
	chunkSubscription
	chunkClient
)

// A database is the content of a mosquitto.db. Its slices alias the file.
type database struct {
	// wasStopped is false for a file that a running broker has saved.
	wasStopped bool
	messages   map[uint64]*storedMessage
	retained   []uint64
	clients    []*storedClient
	byID       map[string]*storedClient
	// publishedAt has the port at which each client id has published, as far as the messages show.
	publishedAt map[string]uint16
	// lastUser and lastPort are from the latest client that has been read, as the file has them.
	lastUser string
	lastPort uint16
}

type storedMessage struct {
	topic   string
	payload []byte
	// properties are in MQTT 5's encoding, with their length, or empty.
	properties []byte
	// expires is in seconds since 1970, and 0 means never.
	expires int64
	// port is that of its publisher's listener, or 0.
	port   uint16
	qos    uint8
	retain bool
}

type storedClient struct {
	id, user string
	// mayBeAnonymous says that user may be another client's name.
	mayBeAnonymous bool
	// port is that of its listener, or 0 if Mosquitto has not kept that.
	port uint16
	// expires is in seconds since 1970. If it is 0, the session lasts for interval seconds.
	expires       int64
	interval      uint32
	subscriptions []storedSubscription
	entries       []entry
}

// neverExpires is the interval of a session that has no end, such as one of MQTT 3.
const neverExpires = math.MaxUint32

type storedSubscription struct {
	filter              string
	id                  uint32
	qos                 uint8
	noLocal, keepRetain bool
}

// An entry is a message on its way to or from one client.
type entry struct {
	message         uint64
	packetID        uint16
	qos, state      uint8
	retain, dup     bool
	isInbound       bool
	subscriptionIDs []uint32
}

// These are the states of an entry in which its PUBLISH has been sent.
const (
	awaitsPuback  = 3
	awaitsPubrec  = 5
	resendsPubrel = 6
	awaitsPubcomp = 9
)

// isReceived reports whether the client has answered a QoS 2 delivery with PUBREC.
func (e *entry) isReceived() bool { return e.state == resendsPubrel || e.state == awaitsPubcomp }

func (e *entry) wasSent() bool {
	return e.qos > 0 && (e.dup || e.state == awaitsPuback || e.state == awaitsPubrec)
}

// IsDatabase reports whether some bytes begin as a mosquitto.db does.
func IsDatabase(content []byte) bool { return bytes.HasPrefix(content, []byte(magic)) }

// A reader takes fields from a chunk. Once one is missing, it gives zeros.
type reader struct {
	rest      []byte
	isDamaged bool
}

func (r *reader) take(n int) []byte {
	if n < 0 || n > len(r.rest) {
		r.rest, r.isDamaged = nil, true
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) number(size int) (n uint64) {
	for _, b := range r.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (r *reader) uint8() uint8   { return uint8(r.number(1)) }
func (r *reader) uint16() uint16 { return uint16(r.number(2)) }
func (r *reader) length() int    { return int(r.number(2)) }

func (r *reader) qos() uint8 {
	qos := r.uint8()
	r.isDamaged = r.isDamaged || qos > 2
	return qos
}

// time reads seconds since 1970 in either byte order. In the wrong one, any real time is far too large.
func (r *reader) time() int64 {
	n := r.number(8)
	return int64(min(n, bits.ReverseBytes64(n), 1<<40))
}

// skipPadding leaves the last bytes of a chunk, which are its strings. The padding before them depends on the writer's processor.
func (r *reader) skipPadding(strings int) {
	const maxPadding = 7
	padding := r.take(len(r.rest) - strings)
	r.isDamaged = r.isDamaged || len(padding) > maxPadding
}

func parseDatabase(content []byte) (*database, error) {
	if !IsDatabase(content) {
		return nil, errors.New("it is not a mosquitto.db; name the file that persistence_location and persistence_file lead to")
	}
	const fix = "stop Mosquitto, and copy the file again"
	file := &reader{rest: content[len(magic):]}
	file.take(4) // Mosquitto never sets this checksum.
	version := file.number(4)
	switch {
	case file.isDamaged || len(file.rest) == 0:
		return nil, errors.New("it is cut short; " + fix)
	case version < 5:
		return nil, fmt.Errorf("it has format %d, from before Mosquitto 1.6; start Mosquitto 2 on it and stop that, which converts it", version)
	case version > 6:
		return nil, fmt.Errorf("it has format %d, and this release reads those of Mosquitto 1.6 to 2.1; use a later release of Trestle", version)
	}
	db := &database{messages: map[uint64]*storedMessage{}, byID: map[string]*storedClient{}, publishedAt: map[string]uint16{}}
	for len(file.rest) > 0 {
		offset := len(content) - len(file.rest)
		kind := file.number(4)
		chunk := &reader{rest: file.take(int(file.number(4)))}
		if file.isDamaged {
			return nil, fmt.Errorf("it is cut short in the chunk at byte %d; %s", offset, fix)
		}
		db.readChunk(kind, chunk, version)
		if chunk.isDamaged {
			return nil, fmt.Errorf("the chunk at byte %d is damaged; %s", offset, fix)
		}
	}
	db.completeLogins()
	return db, nil
}

// completeLogins is for the clients that have no port, as the offline ones have in most releases of 2.0.
// A restart of Mosquitto loses the port too, and makes a name that setLogin would doubt look right.
func (db *database) completeLogins() {
	sessions := map[string]int{}
	for _, c := range db.clients {
		sessions[c.user]++
	}
	for _, c := range db.clients {
		if c.port == 0 {
			c.mayBeAnonymous = c.user != "" && sessions[c.user] > 1
			c.port = db.publishedAt[c.id]
		}
	}
}

func (db *database) readChunk(kind uint64, r *reader, version uint64) {
	switch kind {
	case chunkSettings:
		r.take(8)
		db.wasStopped = r.uint8() != 0
	case chunkMessage:
		db.readMessage(r)
	case chunkEntry:
		db.readEntry(r)
	case chunkRetained:
		db.retained = append(db.retained, r.number(8))
	case chunkSubscription:
		db.readSubscription(r)
	case chunkClient:
		db.readClient(r, version)
	default:
		r.isDamaged = true
	}
}

func (db *database) readMessage(r *reader) {
	id, m := r.number(8), &storedMessage{expires: r.time()}
	payloadLength := int(r.number(4))
	r.take(2) // This is the publisher's packet id.
	publisherLength, userLength, topicLength := r.length(), r.length(), r.length()
	m.port, m.qos, m.retain = r.uint16(), r.qos(), r.uint8() != 0
	publisher := string(r.take(publisherLength))
	db.publishedAt[publisher] = cmp.Or(db.publishedAt[publisher], m.port) // The newest message comes first.
	r.take(userLength)
	m.topic, m.payload = string(r.take(topicLength)), r.take(payloadLength)
	m.properties = r.rest
	db.messages[id] = m
}

// client returns the client that has an id. As in Mosquitto, a subscription or an entry is enough to make one.
func (db *database) client(id []byte) *storedClient {
	c := db.byID[string(id)]
	if c == nil {
		c = &storedClient{id: string(id), interval: neverExpires}
		db.clients, db.byID[c.id] = append(db.clients, c), c
	}
	return c
}

func (db *database) readClient(r *reader, version uint64) {
	expires, interval := r.time(), uint32(r.number(4))
	r.take(2) // This is the last packet id that was used.
	idLength, port, userLength := r.length(), uint16(0), 0
	if version > 5 {
		port, userLength = r.uint16(), r.length()
	}
	r.skipPadding(idLength + userLength)
	c := db.client(r.take(idLength))
	c.expires, c.interval = expires, interval
	db.setLogin(c, string(r.rest), port)
}

// setLogin works around a fault of Mosquitto 1.6 and of early releases of 2.0, such as 2.0.11. For a client that lacks a name
// or a listener, those write the previous client's, with the bytes of the port and of the name's length swapped once more.
// So every other such name runs on past a NUL.
func (db *database) setLogin(c *storedClient, written string, port uint16) {
	user, _, runsOn := strings.Cut(written, "\x00")
	if port != bits.ReverseBytes16(db.lastPort) {
		c.port = port
	}
	if !runsOn {
		c.user, c.mayBeAnonymous = user, user != "" && user == db.lastUser
	}
	db.lastUser, db.lastPort = user, port
}

func (db *database) readSubscription(r *reader) {
	const noLocal, keepRetain = 1 << 2, 1 << 3
	s := storedSubscription{id: uint32(r.number(4))}
	idLength, filterLength := r.length(), r.length()
	s.qos = r.qos()
	options := r.uint8()
	s.noLocal, s.keepRetain = options&noLocal != 0, options&keepRetain != 0
	r.skipPadding(idLength + filterLength)
	c := db.client(r.take(idLength))
	s.filter = string(r.rest)
	r.isDamaged = r.isDamaged || s.id > maxSubscriptionID
	c.subscriptions = append(c.subscriptions, s)
}

const maxSubscriptionID = 1<<28 - 1

func (db *database) readEntry(r *reader) {
	const subscriptionIDProperty = 0x0b
	e := entry{message: r.number(8), packetID: r.uint16()}
	idLength := r.length()
	e.qos, e.state = r.qos(), r.uint8()
	flags := r.uint8()
	e.retain, e.dup, e.isInbound = flags>>4 != 0, flags&0x0f != 0, r.uint8() == 0
	c := db.client(r.take(idLength))
	if len(r.rest) > 0 {
		r.varint() // This is the length of the properties, which fill the rest.
	}
	for len(r.rest) > 0 {
		property, id := r.uint8(), r.varint()
		r.isDamaged = r.isDamaged || property != subscriptionIDProperty || id == 0 || id > maxSubscriptionID
		e.subscriptionIDs = append(e.subscriptionIDs, uint32(id))
	}
	r.isDamaged = r.isDamaged || e.qos == 2 && e.packetID == 0
	c.entries = append(c.entries, e)
}

func (r *reader) varint() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size == 0 {
		size = -1
	}
	r.take(size)
	return n
}
