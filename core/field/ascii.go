package field

// IsASCIIFrom reports whether every byte of text is ASCII, and at least least. It looks at eight bytes at a time,
// so it lets the usual topic or property skip checks that would each go through all of it.
func IsASCIIFrom[T string | []byte](text T, least byte) bool {
	const ones, topBits = 0x0101010101010101, 0x8080808080808080
	toTopBit := ones * uint64(0x80-least) // Adding this sets the top bit of each ASCII byte that is large enough.
	for ; len(text) >= 8; text = text[8:] {
		word := uint64(text[0]) | uint64(text[1])<<8 | uint64(text[2])<<16 | uint64(text[3])<<24 |
			uint64(text[4])<<32 | uint64(text[5])<<40 | uint64(text[6])<<48 | uint64(text[7])<<56
		if (word+toTopBit)&^word&topBits != topBits {
			return false
		}
	}
	for i := range len(text) {
		if text[i] < least || text[i] >= 0x80 {
			return false
		}
	}
	return true
}
