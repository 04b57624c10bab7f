package message

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/trestle-mq/trestle/core/field"
)

// An AccountID stands for the user whose max_stored_bytes a message counts toward.
type AccountID uint64

const (
	// NoAccount is the AccountID of a message that counts toward nobody's limit.
	NoAccount AccountID = 0

	accountIDSize = 8
	// AccountSize is the bytes that an Account header adds to a message.
	AccountSize = 2 + accountIDSize
)

// AccountIDOf returns the id of an account's key. The ids are stored, so the hash never changes.
func AccountIDOf(key string) AccountID {
	sum := sha256.Sum256([]byte(key))
	return max(AccountID(binary.LittleEndian.Uint64(sum[:])), 1)
}

// Account returns the id in the message's Account header, or NoAccount. It reads no other header, so its cost does not grow with them.
func (m *Message) Account() AccountID {
	rest := m.Headers[m.senderIDLength():]
	if len(rest) < AccountSize || Role(rest[0]) != Account || rest[1] != accountIDSize {
		return NoAccount
	}
	return AccountID(binary.LittleEndian.Uint64(rest[2:]))
}

// WithAccount returns a copy of the message that names an account, or with NoAccount names none.
func (m *Message) WithAccount(account AccountID) *Message {
	at := m.senderIDLength()
	rest := m.Headers[at:]
	if m.Account() != NoAccount {
		rest = rest[AccountSize:]
	}
	headers := append(make(Headers, 0, len(m.Headers)+AccountSize), m.Headers[:at]...)
	if account != NoAccount {
		headers = headers.AddRole(Account, binary.LittleEndian.AppendUint64(nil, uint64(account)))
	}
	headers = append(headers, rest...)
	changed := *m
	changed.Headers = headers
	return &changed
}

// senderIDLength returns how many bytes at the start of the headers are a SenderID.
func (m *Message) senderIDLength() int {
	if len(m.Headers) == 0 || Role(m.Headers[0]) != SenderID {
		return 0
	}
	r := field.Read(m.Headers[1:])
	r.Bytes()
	return len(m.Headers) - len(r.Rest())
}
