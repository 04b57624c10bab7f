package mosquitto

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/protocols/mqtt"
	"github.com/trestle-mq/trestle/storage/memory"
)

// Mosquitto 2.0.11 wrote testdata/mosquitto.db at savedAt, with listeners like those of savedWith. Of its three
// clients only meter gave a name, which Mosquitto has written for the other two as well.
var savedAt = time.Unix(1798623742, 0)

const savedWith = `
listen = ["mqtt://127.0.0.1:47677?anonymous_role=guest", "mqtt://127.0.0.1:49173?anonymous_role=guest&mount=acme/"]
role = [{name = "guest"}]
user = [{name = "alice", password = "only-for-tests"}]
`

func savedDatabase(t testing.TB) []byte {
	content, err := os.ReadFile("testdata/mosquitto.db")
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func parseConfig(t testing.TB, toml string) *config.Config {
	cfg, err := config.Parse("trestle.toml", []byte(toml))
	if err != nil {
		t.Fatal(err)
	}
	return &cfg
}

func describe(state *core.State) (text string) {
	for _, m := range state.Retained {
		text += fmt.Sprintf("retained %s; ", m.Body)
	}
	for _, s := range state.Sessions {
		text += fmt.Sprintf("%s%s of %q %v:", s.Owner.Mount, s.ID, s.Owner.User, s.Owner.Roles)
		for _, queued := range s.Backlog {
			text += fmt.Sprintf(" %s%v", queued.Body, queued.SubscriptionIDs)
			for h := range queued.Headers.All() {
				if h.Role == message.ReplyTo {
					text += " to " + string(h.Value)
				}
			}
		}
		text += "; "
	}
	return text
}

func TestStateOfARealMosquitto(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		toml          string
		later         time.Duration
		want, warning string
	}{
		{toml: savedWith, want: `retained forever; retained kept; meter of "alice" []: kept[] forever[]; ` +
			`panel of "" [guest]: kept[300] forever[300]; acme/till of "" []: tea[] to /topic/acme.answers; `},
		{toml: savedWith, later: 20 * time.Minute, want: `retained forever; meter of "alice" []: forever[]; panel`, warning: `expired are left out: ["plant/rich"`},
		{toml: savedWith, later: 2 * time.Hour, want: `forever[]; acme/till`, warning: `sessions that have expired are left out: ["panel"]`},
		{toml: strings.ReplaceAll(savedWith, ":4", ":1"), want: `till of "" []: tea[] to /topic/answers; acme/till`, warning: `every mount that fits`},
		{toml: strings.ReplaceAll(savedWith, "alice", "bob"), want: `meter of "alice"`, warning: `no login for the owners`},
	} {
		state, warnings, err := convertState(savedDatabase(t), parseConfig(t, tc.toml), savedAt.Add(tc.later))
		if err != nil {
			t.Fatal(err)
		}
		said := strings.Join(warnings, "\n")
		if !strings.Contains(describe(state), tc.want) || !strings.Contains(said, tc.warning) || tc.warning == "" && said != "" {
			t.Errorf("%+v: got %s\nwith the warnings %s", tc, describe(state), said)
		}
	}
}

func TestStateThatCannotBeLoaded(t *testing.T) {
	t.Parallel()
	whole := string(savedDatabase(t))
	withVersion := func(version string) string { return whole[:22] + version + whole[23:] }
	for _, tc := range []struct{ content, toml, want string }{
		{content: "", want: "not a mosquitto.db"},
		{content: whole[:23], want: "cut short"},
		{content: whole[:len(whole)-1], want: "cut short in the chunk at byte 2035"},
		{content: whole + "\x00\x00\x00\x09\x00\x00\x00\x00", want: "is damaged"},
		{content: withVersion("\x04"), want: "start Mosquitto 2 on it"},
		{content: withVersion("\x07"), want: "later release"},
		{content: strings.ReplaceAll(whole, "plant/plain", "$queue/jobs"), want: `"$queue/jobs", which a gateway does not allow`},
		{content: whole, toml: "limits.max_session_bytes = 60", want: `"meter": its backlog`},
	} {
		_, _, err := convertState([]byte(tc.content), parseConfig(t, tc.toml), savedAt)
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %v, want %q", err, tc.want)
		}
	}
}

func TestPacketIDsThatWrapAround(t *testing.T) {
	t.Parallel()
	c := &stateConversion{db: &database{messages: map[uint64]*storedMessage{0: {topic: "a"}}}, cfg: parseConfig(t, ""), concerned: map[string][]string{}}
	client := &storedClient{entries: []entry{
		{packetID: 65535, qos: 2, state: awaitsPubrec}, {packetID: 1, qos: 2, state: awaitsPubrec}, {packetID: 2, qos: 2},
	}}
	s := &core.SessionState{Owner: c.principal(config.Listener{}, "")}
	if err := c.convertBacklog(s, client); err != nil {
		t.Fatal(err)
	}
	// The first message must not take the id by which the client would know the second again.
	first, second := mqtt.DerivedID(s.Backlog[0].Position), mqtt.DerivedID(s.Backlog[1].Position)
	if first == 1 || second != 1 || !slices.Equal(s.Handshakes[core.Outbound], []uint16{65535}) || len(c.concerned) != 1 {
		t.Errorf("the ids are %d and %d, with the handshakes %v and the warnings %v", first, second, s.Handshakes, c.concerned)
	}
}

// FuzzState checks that any file gives an error, or a store that a gateway can open.
func FuzzState(f *testing.F) {
	whole := savedDatabase(f)
	f.Add(whole)
	f.Add(slices.Concat(whole[:468], whole[1785:]))
	cfg := parseConfig(f, savedWith+`bridge = [{name = "b", peers = "mqtt://127.0.0.1", client_id = "b", route = [{match = "#"}]}]`)
	f.Fuzz(func(t *testing.T, content []byte) {
		state, _, err := convertState(content, cfg, savedAt)
		if err != nil {
			return
		}
		store := memory.New()
		if err := core.Load(store, state); err != nil {
			t.Fatal(err)
		}
		if err := core.Load(store, new(core.State)); err != nil {
			t.Fatalf("the store does not open again: %v", err)
		}
	})
}
