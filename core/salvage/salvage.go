// Package salvage builds a new store offline: from a backup, or from what can still be read of a damaged one.
//
// It promises that a gateway opens the result, and that a salvage reports every backlog
// which is not as it was. It works on records alone, and never starts a broker.
package salvage

import (
	"errors"
	"slices"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

const maxBatchBytes = 4 << 20

// A Report says what a salvage has saved, and what it could not.
type Report struct {
	Losses []Loss
	// Queues are the backlogs that are not as they were.
	Queues []Queue
	// These are totals of what was saved.
	Messages, Backlogs, Retained int64
}

// Whole reports whether nothing was lost.
func (r *Report) Whole() bool { return len(r.Losses)+len(r.Queues) == 0 }

// A Loss is the unreadable places of one file that have the same fault.
type Loss struct {
	File, Fault string
	Places      int
	// Kinds names what may have been stored there.
	Kinds []string
}

// A Queue is a backlog that a salvage could not leave as it was.
type Queue struct {
	Name    string // empty if the name is lost
	Held    int64  // the messages that it held by its own count, or -1 if that count is lost
	Saved   int64
	MovedTo string // the queue that has its messages, if the queue itself is gone
}

// contents names what each space holds, for the spaces whose loss a user would notice.
var contents = map[uint8]string{
	record.SpaceQueue: "queues and sessions", record.SpaceSubscription: "subscriptions", record.SpaceHandshake: "QoS 2 exchanges",
	record.SpaceChunk: "messages", record.SpaceBody: "messages", record.SpacePart: "messages",
	record.SpaceRetained: "retained values", record.SpaceWill: "wills", record.SpaceDelayed: "delayed messages",
	record.SpaceBridge: "the state of bridges", record.SpaceUser: "stored users",
}

// A repair makes the records that were saved from a damaged store agree with each other.
type repair struct {
	store           storage.Store
	batch           storage.Batch
	report          Report
	meta            record.Meta // its Format is 0 until the record is found
	bridgeStateLost bool
	queues          map[uint64]*queueState
	bodies          map[uint64]*bodyState
}

// Salvage fills an empty store from the records that read can still find.
// If anything is lost, the result has a new identity, as a restored backup has.
func Salvage(read func(visit func(storage.Record) error) ([]storage.Loss, error), into storage.Store) (Report, error) {
	_, used, err := storage.Get(into, record.MetaKey)
	if err != nil || used {
		return Report{}, errors.Join(err, errors.New("the new store is not empty; name a new folder"))
	}
	r := &repair{store: into, queues: map[uint64]*queueState{}, bodies: map[uint64]*bodyState{}}
	r.batch.Put(record.MetaKey, record.UnfinishedMeta)
	losses, err := read(r.copy)
	r.reportLosses(losses)
	for _, step := range []func() error{r.commit, r.readQueues, r.repairChunks, r.repairParts, r.repairQueues, r.repairBodies, r.repairLongRecords} {
		if err == nil {
			err = errors.Join(step(), r.commit())
		}
	}
	if err != nil {
		return r.report, err
	}
	if r.meta.Format == 0 || !r.report.Whole() {
		r.meta.Format = record.Format
		r.meta.Renew()
	}
	r.batch.Put(record.MetaKey, r.meta.Append(nil))
	return r.report, r.commit()
}

// copy takes over one record. It also finds the highest run that made an id, in case the meta record is lost.
func (r *repair) copy(rec storage.Record) error {
	switch rec.Key.Space {
	case record.SpaceMeta:
		return r.meta.Decode(rec.Value)
	case record.SpaceBodyUsers, record.SpaceRelease, record.SpaceAccountBytes: // the users of bodies and the bytes of accounts are counted afresh
		return nil
	case record.SpaceAudit: // its key is a hash of the store's identity, so after a loss it matches no producer
	case record.SpaceUser: // its key is a hash of a name, and says nothing of runs
	case record.SpaceDelayed: // its ID is a time
		r.meta.Runs = max(r.meta.Runs, record.RunOf(rec.Key.Seq))
	default:
		r.meta.Runs = max(r.meta.Runs, record.RunOf(rec.Key.ID), record.RunOf(rec.Key.Seq))
	}
	r.batch.Insert(rec.Key, rec.Value)
	return r.commitIfLarge()
}

func (r *repair) commit() error {
	defer r.batch.Reset()
	return r.store.Commit(&r.batch)
}

func (r *repair) commitIfLarge() error {
	if r.batch.Size() < maxBatchBytes {
		return nil
	}
	return r.commit()
}

func (r *repair) walk(space uint8, visit func(storage.Record) error) error {
	return record.Walk(r.store, space, func(rec storage.Record) error { return errors.Join(visit(rec), r.commitIfLarge()) })
}

func (r *repair) reportLosses(losses []storage.Loss) {
	for _, loss := range losses {
		at := slices.IndexFunc(r.report.Losses, func(l Loss) bool { return l.File == loss.File && l.Fault == loss.Fault })
		if at < 0 {
			at = len(r.report.Losses)
			r.report.Losses = append(r.report.Losses, Loss{File: loss.File, Fault: loss.Fault})
		}
		reported := &r.report.Losses[at]
		reported.Places++
		for space := loss.First.Space; space <= min(loss.Last.Space, record.LastSpace); space++ {
			kind := contents[space]
			if kind != "" && !slices.Contains(reported.Kinds, kind) {
				reported.Kinds = append(reported.Kinds, kind)
			}
			r.bridgeStateLost = r.bridgeStateLost || space == record.SpaceBridge
		}
	}
}

// repairLongRecords deletes the retained values, wills and delayed messages that have
// lost a piece, and the retained values that a later one had replaced.
func (r *repair) repairLongRecords() error {
	type stored struct {
		key  storage.Key
		size int
	}
	byTopic := map[string]stored{}
	keepNewest := func(rec storage.Record) error {
		var value message.Message
		if err := value.Decode(rec.Value); err != nil {
			return record.Damaged(rec.Key, err)
		}
		topic := value.Dest.String()
		if old, ok := byTopic[topic]; ok {
			record.DeleteLong(&r.batch, old.key, old.size)
		}
		byTopic[topic] = stored{rec.Key, len(rec.Value)}
		return nil
	}
	ignore := func(storage.Record) error { return nil }
	err := errors.Join(
		r.walkWhole(record.SpaceRetained, keepNewest),
		r.walkWhole(record.SpaceWill, ignore),
		r.walkWhole(record.SpaceDelayed, ignore),
	)
	r.report.Retained = int64(len(byTopic))
	return err
}

// walkWhole visits the long records of a space that have all their pieces, and deletes the pieces of the others.
func (r *repair) walkWhole(space uint8, visit func(storage.Record) error) error {
	return r.walk(space, func(rec storage.Record) (err error) {
		if rec.Key.Lane > 0 || len(rec.Value) == record.PieceSize {
			rec.Value, err = record.ReadLong(r.store, rec.Key)
		}
		if errors.Is(err, record.ErrMissing) {
			r.batch.Delete(rec.Key)
			return nil
		}
		if err != nil || rec.Key.Lane > 0 {
			return err
		}
		return visit(rec)
	})
}
