package wire

import (
	"math"
	"regexp"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/name"
)

// This file encodes the kinds of field that several frames have.

// legalName matches the name of a gateway or of a bridge.
var legalName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,64}$`)

func readGateway(r *field.Reader) string {
	gateway := r.Text()
	if !legalName.MatchString(gateway) {
		r.Fail()
	}
	return gateway
}

func appendName(w field.Writer, n name.Name) field.Writer { return w.Uint(uint64(n.Kind)).Text(n.Path) }

func readName(r *field.Reader) name.Name {
	return name.Name{Kind: name.Kind(r.Uint() & 1), Path: r.Text()}
}

// readInt reads a number, and caps it so that the sum of two fits an int on any platform.
func readInt(r *field.Reader) int { return int(min(r.Uint(), math.MaxInt32>>1)) }

// appendOptional appends a last field, which is left out if it is 0.
func appendOptional(w field.Writer, n uint64) field.Writer {
	if n == 0 {
		return w
	}
	return w.Uint(n)
}

func readOptional(r *field.Reader) uint64 {
	if !r.More() {
		return 0
	}
	return r.Uint()
}

func appendTexts(w field.Writer, texts []string) field.Writer {
	w = w.Uint(uint64(len(texts)))
	for _, text := range texts {
		w = w.Text(text)
	}
	return w
}

func readTexts(r *field.Reader) (texts []string) {
	for count := r.Count(); count > 0 && r.Err() == nil; count-- {
		texts = append(texts, r.Text())
	}
	return texts
}
