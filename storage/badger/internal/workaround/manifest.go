package workaround

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/table"
	"google.golang.org/protobuf/proto"

	"github.com/trestle-mq/trestle/storage/badger/internal/fsutil"
)

const (
	manifestHeader = "Bdgr\x00\x00\x00\x08"
	editHeaderSize = 8
)

// A manifest is the list of a database's tables. Its file is a series of edits that add and remove tables.
type manifest struct {
	path   string
	tables map[string]bool // tables holds the path of each table.
	tornAt int64           // tornAt is the offset of a last edit that a crash may have cut short, or 0.
	edits  []manifestEdit
}

type manifestEdit struct {
	encoded []byte
	created []string
}

// readManifest reads the manifest with this name in dir. If there is no such file, the manifest is empty.
func readManifest(dir, name string) (manifest, error) {
	m := manifest{path: filepath.Join(dir, name), tables: map[string]bool{}}
	content, err := os.ReadFile(m.path)
	if errors.Is(err, fs.ErrNotExist) {
		return m, nil
	}
	if err != nil {
		return m, err
	}
	if !bytes.HasPrefix(content, []byte(manifestHeader)) {
		return m, damaged(m.path, "has a bad header")
	}
	for offset := len(manifestHeader); offset < len(content); {
		changes, size := parseEdit(content[offset:])
		if changes == nil {
			if containsEdit(content[offset+1:]) { // A crash tears only the last edit.
				return m, damaged(m.path, "fails its checksum")
			}
			m.tornAt = int64(offset)
			break
		}
		edit := manifestEdit{encoded: content[offset:][:size]}
		for _, change := range changes.GetChanges() {
			path := table.NewFilename(change.GetId(), dir)
			if change.GetOp() == pb.ManifestChange_CREATE {
				m.tables[path] = true
				edit.created = append(edit.created, path)
			} else {
				delete(m.tables, path)
			}
		}
		m.edits = append(m.edits, edit)
		offset += size
	}
	return m, nil
}

// parseEdit returns nil unless b starts with a length, a checksum and changes that match them.
func parseEdit(b []byte) (changes *pb.ManifestChangeSet, size int) {
	if len(b) < editHeaderSize || uint64(binary.BigEndian.Uint32(b)) > uint64(len(b)-editHeaderSize) {
		return nil, 0
	}
	body := b[editHeaderSize:][:binary.BigEndian.Uint32(b)]
	if crc32.Checksum(body, castagnoli) != binary.BigEndian.Uint32(b[4:]) {
		return nil, 0
	}
	changes = new(pb.ManifestChangeSet)
	if err := proto.Unmarshal(body, changes); err != nil {
		return nil, 0
	}
	return changes, editHeaderSize + len(body)
}

func containsEdit(b []byte) bool {
	for offset := range b {
		changes, _ := parseEdit(b[offset:])
		if len(changes.GetChanges()) > 0 {
			return true
		}
	}
	return false
}

// encodeManifest returns a manifest of these tables, which must be neither compressed nor encrypted.
func encodeManifest(tables []badgerdb.TableInfo) ([]byte, error) {
	set := new(pb.ManifestChangeSet)
	for _, t := range tables {
		set.Changes = append(set.Changes, &pb.ManifestChange{Id: t.ID, Op: pb.ManifestChange_CREATE, Level: uint32(t.Level)})
	}
	body, err := proto.Marshal(set)
	if err != nil {
		return nil, err
	}
	content := binary.BigEndian.AppendUint32([]byte(manifestHeader), uint32(len(body)))
	content = binary.BigEndian.AppendUint32(content, crc32.Checksum(body, castagnoli))
	return append(content, body...), nil
}

// When Badger fails to sync an edit of its manifest, it deletes the edit's new tables and keeps the old ones,
// yet the edit may stay in the file. An empty file beside Badger's folder tells the next Open
// that this is why tables are missing.
func failedEditPath(dir string) string { return filepath.Join(filepath.Dir(dir), "failed-edit") }

func recordFailedEdit(dir string) error {
	path := failedEditPath(dir)
	return errors.Join(os.WriteFile(path, nil, 0o600), fsutil.SyncDir(filepath.Dir(path)))
}

// removeFailedEdits takes out of the manifest the edits that the last run could not sync.
func removeFailedEdits(dir string) error {
	marker := failedEditPath(dir)
	if _, err := os.Stat(marker); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	m, err := readManifest(dir, badgerdb.ManifestFilename)
	if err != nil {
		return err
	}
	content := []byte(manifestHeader)
	for _, edit := range m.edits {
		if !m.hasFailed(edit) {
			content = append(content, edit.encoded...)
		}
	}
	if err := fsutil.ReplaceFile(m.path, content); err != nil {
		return err
	}
	return errors.Join(os.Remove(marker), fsutil.SyncDir(filepath.Dir(marker)))
}

// hasFailed reports whether the edit created tables, all of which are still listed and yet missing.
func (m manifest) hasFailed(edit manifestEdit) bool {
	for _, path := range edit.created {
		_, err := os.Stat(path)
		if !m.tables[path] || !errors.Is(err, fs.ErrNotExist) {
			return false
		}
	}
	return len(edit.created) > 0
}
