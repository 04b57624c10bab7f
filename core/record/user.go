package record

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/storage"
)

// A User is a login that was added through the API.
type User struct {
	Name string
	// Hash is that of its password, or empty for a user who logs in with a certificate.
	Hash  string
	Roles []string
	// Changed is when it was last written, in milliseconds since 1970.
	Changed int64
}

// UserKey returns the key of a user's record.
func UserKey(name string) storage.Key {
	sum := sha256.Sum256([]byte(name))
	return storage.Key{Space: SpaceUser, ID: binary.BigEndian.Uint64(sum[:]), Seq: binary.BigEndian.Uint64(sum[8:])}
}

// Append appends the record.
func (u *User) Append(w field.Writer) field.Writer {
	w = w.Text(u.Name).Text(u.Hash).Int(u.Changed).Uint(uint64(len(u.Roles)))
	for _, role := range u.Roles {
		w = w.Text(role)
	}
	return w
}

// Decode reads the record.
func (u *User) Decode(value []byte) error {
	r := field.Read(value)
	*u = User{Name: r.Text(), Hash: r.Text(), Changed: r.Int()}
	for range r.Count() {
		u.Roles = append(u.Roles, r.Text())
	}
	return r.Err()
}
