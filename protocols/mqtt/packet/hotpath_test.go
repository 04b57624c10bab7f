package packet

import "testing"

type hotPath struct {
	name string
	run  func() error
}

// hotPaths returns the calls made for every message, at QoS 1 with 128 bytes.
func hotPaths() []hotPath {
	const topic = "plant/line-4/temperature"
	var (
		payload    = make([]byte, 128)
		topicBytes = []byte(topic)
		body311    = wire(topic, 0, 1, payload)
		body5      = wire(topic, 0, 1, block(), payload)
		bodyProps  = wire(topic, 0, 1, everyPublishProperty, payload)
		packet     = frame(0x32, body5)
		ack        = wire(0, 1)
		ackReason  = wire(0, 1, 0x10, block(0x1f, "nobody"))
		out        = make([]byte, 0, 1024)
		p          Publish
	)
	appendPublish := func(v Version, props *PublishProperties) func() error {
		return func() error {
			out = AppendPublish(out[:0], v, 0x02, topic, 1, props, payload)
			return nil
		}
	}
	appendAck := func(r Reason) func() error {
		return func() error {
			out = Encoder{Version: V5}.Ack(out[:0], TypePuback, 1, r, "")
			return nil
		}
	}
	return []hotPath{
		{"Header", func() error {
			h, err := ReadHeader(packet)
			if err != nil {
				return err
			}
			return h.Check(V5)
		}},
		{"CheckTopic", func() error { return CheckTopic(topicBytes) }},
		{"DecodePublish/3.1.1", func() error { return p.Decode(V311, 0x02, body311) }},
		{"DecodePublish/5", func() error { return p.Decode(V5, 0x02, body5) }},
		{"DecodePublish/properties", func() error { return p.Decode(V5, 0x02, bodyProps) }},
		{"AppendPublish/3.1.1", appendPublish(V311, nil)},
		{"AppendPublish/5", appendPublish(V5, nil)},
		{"AppendPublish/properties", appendPublish(V5, &everyPublishPropertyDecoded)},
		{"DecodeAck/success", func() error {
			_, err := DecodeAck(V5, TypePuback, ack)
			return err
		}},
		{"DecodeAck/reason", func() error {
			_, err := DecodeAck(V5, TypePuback, ackReason)
			return err
		}},
		{"AppendAck/success", appendAck(Success)},
		{"AppendAck/reason", appendAck(NoMatchingSubscribers)},
	}
}

func TestHotPathsDoNotAllocate(t *testing.T) {
	for _, path := range hotPaths() {
		t.Run(path.name, func(t *testing.T) {
			var err error
			allocations := testing.AllocsPerRun(100, func() { err = path.run() })
			if err != nil || allocations != 0 {
				t.Errorf("%v allocations, error %v; want neither", allocations, err)
			}
		})
	}
}

func BenchmarkHotPaths(b *testing.B) {
	for _, path := range hotPaths() {
		b.Run(path.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := path.run(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
