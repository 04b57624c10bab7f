package field

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

var anyFields = rapid.SliceOfN(rapid.OneOf(
	rapid.Uint64().AsAny(), rapid.Int64().AsAny(), rapid.Bool().AsAny(), rapid.String().AsAny(),
	rapid.SliceOfN(rapid.Byte(), 120, 140).AsAny(), // around the first length that takes two bytes
), 1, 8)

func write(fields []any) (w Writer) {
	for _, f := range fields {
		switch f := f.(type) {
		case uint64:
			w = w.Uint(f)
		case int64:
			w = w.Int(f)
		case bool:
			w = w.Bool(f)
		case string:
			w = w.Text(f)
		case []byte:
			w = w.Bytes(f)
		}
	}
	return w
}

// take reads a field of want's type, and reports whether it is want.
func take(r *Reader, want any) bool {
	switch want := want.(type) {
	case uint64:
		return r.Uint() == want
	case int64:
		return r.Int() == want
	case bool:
		return r.Bool() == want
	case string:
		return r.Text() == want
	}
	return bytes.Equal(r.Bytes(), want.([]byte))
}

func TestStoredFormNeverChanges(t *testing.T) {
	t.Parallel()
	got := string(Writer(nil).Uint(300).Bool(true).Text("ab").Bytes(nil).Int(-1))
	want := "\xac\x02\x01\x02ab\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFieldsComeBack(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		fields, later := anyFields.Draw(t, "fields"), rapid.SliceOfN(rapid.Byte(), 0, 3).Draw(t, "later")
		r := Read(append(write(fields), later...))
		for i, want := range fields {
			if !take(&r, want) {
				t.Fatalf("field %d is not %v", i, want)
			}
		}
		if r.Err() != nil || r.More() != (len(later) > 0) || !bytes.Equal(r.Rest(), later) {
			t.Fatalf("%q is left with error %v, want %q", r.Rest(), r.Err(), later)
		}
	})
}

func TestEveryCutIsNoticed(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		fields := anyFields.Draw(t, "fields")
		whole := write(fields)
		for cut := range whole {
			r := Read(whole[:cut])
			for _, want := range fields {
				take(&r, want)
			}
			if !errors.Is(r.Err(), ErrMalformed) || r.More() || r.Uint() != 0 {
				t.Fatalf("cut at %d of %d: error %v, with %q left", cut, len(whole), r.Err(), r.Rest())
			}
		}
	})
}

func TestDamagedLengthIsRefused(t *testing.T) {
	t.Parallel()
	for _, length := range []Writer{Writer(nil).Uint(4), Writer(nil).Uint(math.MaxUint64), slices.Repeat(Writer{0xff}, 11)} {
		r := Read(append(length, "abc"...))
		n := r.Count()
		if n != 0 || r.Err() == nil {
			t.Errorf("% x counts %d, with error %v", length, n, r.Err())
		}
	}
}

func TestAppendingToAFieldSparesTheNext(t *testing.T) {
	t.Parallel()
	r := Read(Writer(nil).Text("a").Text("b"))
	_ = append(r.Bytes(), "xx"...)
	if got := r.Text(); got != "b" {
		t.Errorf("the next field is %q, want b", got)
	}
}
