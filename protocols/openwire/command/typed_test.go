package command

import (
	"bytes"
	"compress/zlib"
	"encoding/json"
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/core/message"
)

func tagged(tag byte) writer    { return writer{tag} }
func double(f float64) writer   { return tagged(tagDouble).int64(int64(math.Float64bits(f))) }
func single(f float32) writer   { return tagged(tagFloat).int32(int32(math.Float32bits(f))) }
func short(text string) writer  { return tagged(tagString).shortText([]byte(text)) }
func mapOf(value writer) writer { return append(writer{}.int32(1).shortText([]byte("k")), value...) }
func nested(depth int) (value writer) {
	return append(bytes.Repeat(tagged(tagList).int32(1), depth), tagNull)
}

// values have every type. Each has its JSON, which without the quotes is also its text as a property, unless text says otherwise.
var values = []struct {
	wire       writer
	json, text string
}{
	{wire: tagged(tagBoolean).bool(true), json: "true"},
	{wire: tagged(tagBoolean).bool(false), json: "false"},
	{wire: tagged(tagByte).byte(0x80), json: "-128"},
	{wire: tagged(tagShort).uint16(0x8000), json: "-32768"},
	{wire: tagged(tagInt).int32(math.MinInt32), json: "-2147483648"},
	{wire: tagged(tagLong).int64(math.MinInt64), json: "-9223372036854775808"},
	{wire: tagged(tagLong).int64(1<<53 + 1), json: "9007199254740993"},
	{wire: single(0.1), json: "0.1"},
	{wire: single(math.MaxFloat32), json: "3.4028235E38"},
	{wire: single(float32(math.Inf(1))), json: `"Infinity"`},
	{wire: double(1), json: "1.0"},
	{wire: double(1e7), json: "1.0E7"},
	{wire: double(1.5e-4), json: "1.5E-4"},
	{wire: double(math.Copysign(0, -1)), json: "-0.0"},
	{wire: double(math.Inf(-1)), json: `"-Infinity"`},
	{wire: tagged(tagDouble).int64(0x7ff8 << 48), json: `"NaN"`},
	{wire: tagged(tagFloat).int32(0x7fc0 << 16), json: `"NaN"`},
	{wire: tagged(tagChar).uint16('€'), json: `"€"`},
	{wire: tagged(tagChar).uint16(0), json: `"\u0000"`, text: "\x00"},
	{wire: tagged(tagChar).uint16(0xd800), json: `"\ud800"`, text: highSurrogate},
	{wire: short(""), json: `""`},
	{wire: short("],}😀"), json: `"],}😀"`},
	{wire: short("\"\\\n\t" + lowSurrogate), json: `"\"\\\n\u0009\udc00"`, text: "\"\\\n\t" + lowSurrogate},
	{wire: tagged(tagLongString).longText(bytes.Repeat([]byte("x"), 1<<16)), json: `"` + strings.Repeat("x", 1<<16) + `"`},
	{wire: tagged(tagBytes).int32(0), json: `""`},
	{wire: tagged(tagBytes).int32(2).uint16(0xff00), json: `"/wA="`},
	{wire: tagged(tagMap).int32(0), json: "{}"},
	{wire: tagged(tagList).int32(0), json: "[]"},
	{wire: append(tagged(tagMap), mapOf(tagged(tagList).int32(2).byte(tagNull).byte(tagByte).byte(1))...), json: `{"k":[null,1]}`},
	{wire: nested(maxNesting - 1), json: strings.Repeat("[", maxNesting-1) + "null" + strings.Repeat("]", maxNesting-1)},
}

// rewrite reads properties and writes them again. It also returns each one's key, text and types.
func rewrite(properties []byte, limits Limits) (rewritten []byte, read []string, err error) {
	var p Properties
	err = ReadProperties(properties, limits, func(key, text []byte, types []message.Type) error {
		p.Add(key, text, types)
		read = append(read, string(key), string(text), string(types))
		return nil
	})
	return p.Bytes, read, err
}

func TestEveryValueComesBackFromItsJSON(t *testing.T) {
	for _, v := range values {
		for want, m := range map[string]Message{
			`{"k":` + v.json + "}":            {Type: TypeMapMessage, Content: mapOf(v.wire)},
			"[" + v.json + "," + v.json + "]": {Type: TypeStreamMessage, Content: slices.Concat(v.wire, v.wire)},
		} {
			body, types, err := m.Body(roomy)
			if err != nil || string(body) != want || !json.Valid(body) {
				t.Errorf("got %.100s and error %v, want %.100s", body, err, want)
			}
			kind, content := ContentOf(body, types)
			if kind != m.Type || !bytes.Equal(content, m.Content) {
				t.Errorf("%.100s came back as %.50x of type %d, want %.50x", want, content, kind, m.Content)
			}
		}
	}
}

func TestEveryValueComesBackAsAProperty(t *testing.T) {
	for _, v := range values {
		want := v.text
		if want == "" {
			want = strings.Trim(v.json, `"`)
		}
		rewritten, read, err := rewrite(mapOf(v.wire), roomy)
		if err != nil || read[1] != want || !bytes.Equal(rewritten, mapOf(v.wire)) {
			t.Errorf("%.100s was read as %.100q with error %v, and came back as %.50x", v.json, read, err, rewritten)
		}
	}
}

func TestTextThatDoesNotFitItsTypesIsKept(t *testing.T) {
	for text, types := range map[string][]message.Type{
		"x": nil, "128": {message.Byte}, "one": {message.Double}, "!": {message.Bytes}, "y": {99}, "yes": {message.Boolean},
		"ab": {message.Char}, "😀": {message.Char}, "something": {message.Null},
		"[1": {message.List, message.Int}, "[1,2]": {message.List, message.Int}, "[]": {message.List, message.Int},
		`{"k"1}`: {message.Map, message.Int}, `["\q"]`: {message.List, message.String}, "[]x": {message.List},
	} {
		var p Properties
		p.Add([]byte("k"), []byte(text), types)
		equal(t, "the property "+text, p.Bytes, []byte(mapOf(short(text))))
		kind, content := ContentOf([]byte(text), types)
		equal(t, "the body "+text, []any{kind, string(content)}, []any{TypeBytesMessage, text})
	}
}

func TestMessagesWithoutContentKeepTheirKind(t *testing.T) {
	for kind, want := range map[Type]string{
		TypePlainMessage: "", TypeTextMessage: "", TypeBytesMessage: "", TypeObjectMessage: "", TypeMapMessage: "{}", TypeStreamMessage: "[]",
	} {
		m := Message{Type: kind, Compressed: true}
		body, types, err := m.Body(roomy)
		got, _ := ContentOf(body, types)
		equal(t, "the kind, the body and the error", []any{got, string(body), err}, []any{kind, want, nil})
	}
}

func compressed(kind Type, content []byte) Message {
	var out bytes.Buffer
	if kind == TypeBytesMessage {
		out.Write(writer{}.int32(math.MaxInt32)) // no memory may be allocated for the stated length
	}
	stream, _ := zlib.NewWriterLevel(&out, zlib.BestSpeed)
	_, _ = stream.Write(content) // a bytes.Buffer does not fail
	_ = stream.Close()
	return Message{Type: kind, Compressed: true, Content: out.Bytes()}
}

func TestBodyMayReachItsLimitCompressedOrNot(t *testing.T) {
	for kind, content := range map[Type][]byte{
		TypeBytesMessage: make([]byte, 8), TypeObjectMessage: make([]byte, 8), TypeTextMessage: writer{}.longText(make([]byte, 8)),
		TypeMapMessage: mapOf(short("")), TypeStreamMessage: short("four"),
	} {
		for _, m := range []Message{{Type: kind, Content: content}, compressed(kind, content)} {
			body, _, err := m.Body(Limits{MaxBody: 8, MaxHeaderBytes: 8})
			equal(t, "the length and the error", []any{len(body), err}, []any{8, nil})
			_, _, err = m.Body(Limits{MaxBody: 7, MaxHeaderBytes: 8})
			equal(t, "the error", err, ErrBodyTooLong)
		}
	}
}

// A long takes nine bytes on the wire, and as few as two in JSON.
func TestCompressionDoesNotLowerTheLimitOfAStream(t *testing.T) {
	m := compressed(TypeStreamMessage, bytes.Repeat(tagged(tagLong).int64(1), 100))
	body, _, err := m.Body(Limits{MaxBody: 201, MaxHeaderBytes: 101})
	equal(t, "the length and the error", []any{len(body), err}, []any{201, nil})
}

func TestBadBodyIsRefusedWithLittleMemory(t *testing.T) {
	stream := func(content []byte) Message { return Message{Type: TypeStreamMessage, Content: content} }
	bomb := compressed(TypeTextMessage, make([]byte, 4<<20))
	for name, tc := range map[string]struct {
		Message
		want error
	}{
		"a text that inflates": {bomb, ErrBodyTooLong},
		"bytes that inflate":   {Message{Type: TypeBytesMessage, Compressed: true, Content: append(writer{}.int32(4<<20), bomb.Content...)}, ErrBodyTooLong},
		"a map that inflates":  {Message{Type: TypeMapMessage, Compressed: true, Content: bomb.Content}, ErrBodyTooLong},
		"no zlib":              {Message{Type: TypeTextMessage, Compressed: true, Content: []byte("plain")}, ErrMalformed},
		"a text's length":      {Message{Type: TypeTextMessage, Content: writer{}.int32(math.MaxInt32)}, ErrMalformed},
		"a map's count":        {Message{Type: TypeMapMessage, Content: writer{}.int32(math.MaxInt32)}, ErrMalformed},
		"a list's count":       {stream(tagged(tagList).int32(math.MaxInt32)), ErrMalformed},
		"the length of bytes":  {stream(tagged(tagBytes).int32(math.MaxInt32)), ErrMalformed},
		"a negative length":    {stream(tagged(tagLongString).int32(-1)), ErrMalformed},
		"an unknown tag":       {stream(tagged(14)), ErrMalformed},
		"nesting":              {stream(nested(maxNesting)), ErrMalformed},
		"many values":          {stream(make([]byte, 1<<20)), ErrTooManyValues},
		"long bytes":           {stream(append(tagged(tagBytes).int32(1<<20), make([]byte, 1<<20)...)), ErrBodyTooLong},
		"many escapes":         {stream(tagged(tagLongString).longText(bytes.Repeat([]byte{1}, 1<<20))), ErrBodyTooLong},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _, err := tc.Body(Limits{MaxBody: 1000, MaxHeaderBytes: 100})
		runtime.ReadMemStats(&after)
		allocated := after.TotalAlloc - before.TotalAlloc
		if !errors.Is(err, tc.want) || allocated > 256<<10 {
			t.Errorf("%s: got error %v after %d bytes were allocated, want %v", name, err, allocated, tc.want)
		}
	}
}

func TestBadPropertiesAreRefused(t *testing.T) {
	for want, properties := range map[error]writer{
		ErrTooManyProperties: writer{}.int32(2), ErrMalformed: writer{}.int32(1),
		ErrPropertyTooLong: mapOf(short("123456789")), ErrTooManyValues: mapOf(nested(8)),
	} {
		_, _, err := rewrite(properties, Limits{MaxProperties: 1, MaxHeaderBytes: 8})
		equal(t, "the error", err, want)
	}
}

// FuzzProperties wants the properties that are accepted to read the same once they have been written again.
func FuzzProperties(f *testing.F) {
	for _, v := range values {
		if len(v.wire) < 200 {
			f.Add([]byte(mapOf(v.wire)))
		}
	}
	f.Fuzz(func(t *testing.T, properties []byte) {
		rewritten, first, err := rewrite(properties, roomy)
		if err != nil || slices.ContainsFunc(first, func(text string) bool { return !IsText([]byte(text)) }) {
			return // Java sends no bytes that are not text, and those would be replaced
		}
		_, second, err := rewrite(rewritten, roomy)
		equal(t, "the second reading", []any{second, err}, []any{first, nil})
	})
}

// FuzzBody wants an accepted body to be within its limit, and a map or a stream to be JSON from which it comes back.
func FuzzBody(f *testing.F) {
	for _, v := range values {
		if len(v.wire) < 200 {
			f.Add(byte(TypeMapMessage), false, []byte(mapOf(v.wire)))
			f.Add(byte(TypeStreamMessage), false, []byte(v.wire))
		}
	}
	f.Add(byte(TypeTextMessage), true, compressed(TypeTextMessage, writer{}.longText([]byte("text"))).Content)
	limits := Limits{MaxBody: 4096, MaxHeaderBytes: 256}
	f.Fuzz(func(t *testing.T, kind byte, isCompressed bool, content []byte) {
		m := Message{Type: Type(kind), Compressed: isCompressed, Content: content}
		body, types, err := m.Body(limits)
		if err != nil {
			return
		}
		equal(t, "whether it is within its limit", len(body) <= limits.MaxBody, true)
		if m.Type != TypeMapMessage && m.Type != TypeStreamMessage {
			return
		}
		equal(t, "whether it is JSON", json.Valid(body), true)
		var back Message
		back.Type, back.Content = ContentOf(body, types)
		again, typesAgain, err := back.Body(limits)
		equal(t, "the second reading", []any{string(again), typesAgain, err}, []any{string(body), types, nil})
	})
}

// FuzzContentOf stands for a faulty peer, whose types need not fit its text. What a client is sent must still be readable.
func FuzzContentOf(f *testing.F) {
	f.Add([]byte(`{"k":[1.5,"\u0000","AQ=="]}`), []byte{message.Map, message.List, message.Float, message.Char, message.Bytes})
	f.Fuzz(func(t *testing.T, text, types []byte) {
		var m Message
		m.Type, m.Content = ContentOf(text, types)
		_, _, err := m.Body(Limits{MaxBody: 1 << 30, MaxHeaderBytes: 1 << 30})
		equal(t, "the error of the body", err, nil)
		var p Properties
		p.Add([]byte("k"), text, types)
		_, _, err = rewrite(p.Bytes, Limits{MaxProperties: 1, MaxHeaderBytes: 1 << 30})
		equal(t, "the error of the property", err, nil)
	})
}
