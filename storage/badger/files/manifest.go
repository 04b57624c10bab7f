package files

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	badgerdb "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/table"
	"google.golang.org/protobuf/proto"
)

const (
	manifestHeader = "Bdgr\x00\x00\x00\x08"
	editHeaderSize = 8
)

// A Manifest is the list of a database's tables.
type Manifest struct {
	Path   string
	Tables map[string]bool // by path
	// TornAt is where a last edit starts that a crash may have cut short, or 0.
	TornAt int64

	edits []edit
}

type edit struct {
	encoded []byte
	created []string
}

// ReadManifest finds no tables where there is no manifest.
func ReadManifest(dir, name string) (Manifest, error) {
	m := Manifest{Path: filepath.Join(dir, name), Tables: map[string]bool{}}
	content, err := os.ReadFile(m.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return m, nil
	} else if err != nil {
		return m, err
	}
	if len(content) < len(manifestHeader) || string(content[:len(manifestHeader)]) != manifestHeader {
		return m, damaged(m.Path, "has a bad header")
	}
	for at := len(manifestHeader); at < len(content); {
		set, size := editAt(content[at:])
		if set == nil {
			for next := at + 1; next < len(content); next++ {
				if later, _ := editAt(content[next:]); len(later.GetChanges()) > 0 {
					return m, damaged(m.Path, "fails its checksum")
				}
			}
			m.TornAt = int64(at)
			break
		}
		e := edit{encoded: content[at:][:size]}
		for _, change := range set.GetChanges() {
			if path := table.NewFilename(change.GetId(), dir); change.GetOp() == pb.ManifestChange_CREATE {
				m.Tables[path], e.created = true, append(e.created, path)
			} else {
				delete(m.Tables, path)
			}
		}
		m.edits, at = append(m.edits, e), at+size
	}
	return m, nil
}

// WithoutAbandoned returns the manifest's content without each edit whose new tables are all listed and missing.
func (m Manifest) WithoutAbandoned() []byte {
	content := []byte(manifestHeader)
	for _, e := range m.edits {
		if len(e.created) == 0 || slices.ContainsFunc(e.created, func(path string) bool {
			_, err := os.Stat(path)
			return !m.Tables[path] || !errors.Is(err, fs.ErrNotExist)
		}) {
			content = append(content, e.encoded...)
		}
	}
	return content
}

// EncodeManifest returns a manifest of these tables, which are neither compressed nor encrypted.
func EncodeManifest(tables []badgerdb.TableInfo) ([]byte, error) {
	set := new(pb.ManifestChangeSet)
	for _, t := range tables {
		set.Changes = append(set.Changes, &pb.ManifestChange{Id: t.ID, Op: pb.ManifestChange_CREATE, Level: uint32(t.Level)})
	}
	body, err := proto.Marshal(set)
	content := binary.BigEndian.AppendUint32([]byte(manifestHeader), uint32(len(body)))
	return append(binary.BigEndian.AppendUint32(content, crc32.Checksum(body, castagnoli)), body...), err
}

// editAt returns nil unless b starts with a length, a checksum and the changes that fit them.
func editAt(b []byte) (*pb.ManifestChangeSet, int) {
	if len(b) < editHeaderSize || uint64(binary.BigEndian.Uint32(b)) > uint64(len(b)-editHeaderSize) {
		return nil, 0
	}
	body, set := b[editHeaderSize:][:binary.BigEndian.Uint32(b)], new(pb.ManifestChangeSet)
	if crc32.Checksum(body, castagnoli) != binary.BigEndian.Uint32(b[4:]) || proto.Unmarshal(body, set) != nil {
		return nil, 0
	}
	return set, editHeaderSize + len(body)
}
