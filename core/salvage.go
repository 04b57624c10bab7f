package core

import (
	"errors"
	"slices"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/storage"
)

const salvageBatch = 4 << 20

// A SalvageReport says what a salvage has saved, and what it could not.
type SalvageReport struct {
	Losses []SalvageLoss
	// Queues are those that are not as they were.
	Queues []SalvagedQueue
	// These are totals of what was saved.
	Messages, Backlogs, Retained int64
}

// Whole reports whether nothing was lost.
func (r *SalvageReport) Whole() bool { return len(r.Losses)+len(r.Queues) == 0 }

// A SalvageLoss is the unreadable parts of one file that have one fault.
type SalvageLoss struct {
	File, Fault string
	Places      int
	Kinds       []string // of thing that may have been there
}

// contents names what each space holds, where its loss would be felt.
var contents = map[uint8]string{
	spaceQueue: "queues and sessions", spaceBinding: "subscriptions", spacePacket: "QoS 2 exchanges", spaceChunk: "messages", spaceBody: "messages",
	spaceRetained: "retained values", spaceWill: "wills", spaceDelayed: "delayed messages", spaceNote: "the state of bridges",
	spacePart: "messages",
}

// A mender makes the records that were saved from a damaged store agree with each other.
type mender struct {
	store  storage.Store
	batch  storage.Batch
	report SalvageReport
	meta   meta // with no format, until its record is found

	notesLost bool
	queues    map[uint64]*mendedQueue
	bodies    map[uint64]*mendedBody
}

// Salvage fills an empty store from the records that read can still find, so that a gateway opens it.
// If anything is lost the result has a new identity, as that of Restore has.
func Salvage(read func(visit func(storage.Record) error) ([]storage.Loss, error), into storage.Store) (SalvageReport, error) {
	if _, used, err := storage.Get(into, metaKey); err != nil || used {
		return SalvageReport{}, errors.Join(err, errors.New("the new store is not empty; name a new folder"))
	}
	m := &mender{store: into, queues: map[uint64]*mendedQueue{}, bodies: map[uint64]*mendedBody{}}
	m.batch.Put(metaKey, unfinishedMeta)
	losses, err := read(m.copy)
	m.noteLosses(losses)
	for _, step := range []func() error{m.commit, m.readQueues, m.mendChunks, m.checkParts, m.mendQueues, m.mendBodies, m.mendLongRecords} {
		if err == nil {
			err = errors.Join(step(), m.commit())
		}
	}
	if err != nil {
		return m.report, err
	}
	if m.meta.format == 0 || !m.report.Whole() {
		m.meta = meta{format: recordFormat, runs: m.meta.runs}.renewed()
	}
	m.batch.Put(metaKey, m.meta.encode())
	return m.report, m.commit()
}

func (m *mender) copy(r storage.Record) error {
	switch r.Key.Space {
	case spaceMeta:
		var err error
		m.meta, err = decodeMeta(r.Value)
		return err
	case spaceBodyUsers, spaceRelease: // they are counted afresh
		return nil
	case spaceDelayed:
		m.meta.runs = max(m.meta.runs, r.Key.Seq>>idCounterBits)
	default:
		m.meta.runs = max(m.meta.runs, r.Key.ID>>idCounterBits, r.Key.Seq>>idCounterBits)
	}
	m.batch.Insert(r.Key, r.Value)
	return m.commitIfLarge()
}

func (m *mender) commit() error {
	defer m.batch.Reset()
	return m.store.Commit(&m.batch)
}

func (m *mender) commitIfLarge() error {
	if m.batch.Size() < salvageBatch {
		return nil
	}
	return m.commit()
}

func (m *mender) walk(space uint8, visit func(storage.Record) error) error {
	return walkSpace(m.store, space, func(r storage.Record) error { return errors.Join(visit(r), m.commitIfLarge()) })
}

func (m *mender) noteLosses(losses []storage.Loss) {
	for _, loss := range losses {
		at := slices.IndexFunc(m.report.Losses, func(l SalvageLoss) bool { return l.File == loss.File && l.Fault == loss.Fault })
		if at < 0 {
			at, m.report.Losses = len(m.report.Losses), append(m.report.Losses, SalvageLoss{File: loss.File, Fault: loss.Fault})
		}
		l := &m.report.Losses[at]
		l.Places++
		for space := loss.First.Space; space <= min(loss.Last.Space, spacePart); space++ {
			if kind := contents[space]; kind != "" && !slices.Contains(l.Kinds, kind) {
				l.Kinds = append(l.Kinds, kind)
			}
			m.notesLost = m.notesLost || space == spaceNote
		}
	}
}

// mendLongRecords deletes the retained values, wills and delayed messages that have lost a piece,
// and the retained values that a later one had replaced.
func (m *mender) mendLongRecords() error {
	type longRecord struct {
		key  storage.Key
		size int
	}
	byTopic := map[string]longRecord{}
	for _, space := range []uint8{spaceRetained, spaceWill, spaceDelayed} {
		if err := m.walk(space, func(r storage.Record) (err error) {
			if first := r.Key; first.Lane > 0 || len(r.Value) == pieceSize {
				first.Lane = 0
				if r.Value, err = readLong(m.store, first, nil); errors.Is(err, errMissing) {
					m.batch.Delete(r.Key)
					return nil
				}
			}
			var value message.Message
			if err != nil || space != spaceRetained || r.Key.Lane > 0 {
				return err
			} else if err := value.Decode(r.Value); err != nil {
				return damaged(r.Key, err)
			}
			topic := value.Dest.String()
			if old, had := byTopic[topic]; had {
				deleteLong(&m.batch, old.key, old.size)
			}
			byTopic[topic] = longRecord{r.Key, len(r.Value)}
			return nil
		}); err != nil {
			return err
		}
	}
	m.report.Retained = int64(len(byTopic))
	return nil
}
