package transport

import "unicode/utf8"

// A textChecker checks that a text message is UTF-8, in pieces that may end within a character.
// Unlike wsutil.UTF8Reader, it copies nothing, and takes ASCII a word at a time.
type textChecker struct {
	// cut holds the first cutSize bytes of a character that the last piece has left unfinished.
	cut     [utf8.UTFMax]byte
	cutSize uint8
}

// check returns how much of the next piece comes before the first character that is not valid, which is all of it if there is none.
func (t *textChecker) check(piece []byte) (valid int) {
	for t.isWithinCharacter() && valid < len(piece) {
		t.cut[t.cutSize] = piece[valid]
		t.cutSize++
		valid++
		character := t.cut[:t.cutSize]
		if utf8.Valid(character) {
			t.cutSize = 0
		} else if utf8.FullRune(character) {
			return 0
		}
	}
	if utf8.Valid(piece[valid:]) {
		return len(piece)
	}
	for utf8.FullRune(piece[valid:]) {
		character, size := utf8.DecodeRune(piece[valid:])
		if character == utf8.RuneError && size == 1 {
			return valid
		}
		valid += size
	}
	t.cutSize = uint8(copy(t.cut[:], piece[valid:]))
	return len(piece)
}

func (t *textChecker) isWithinCharacter() bool { return t.cutSize > 0 }
