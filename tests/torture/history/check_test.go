//go:build torture && linux

package history_test

import (
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/tests/torture/history"
)

// play records a script of steps such as "send a0 b0", where a0 is one producer's message 0 in queue a.
// "confirm" and "refuse" are of the last unit sent. Queue o is QoS 2, u has no order, d may repeat, l is live, and r is a retained topic.
func play(script string) *history.History {
	h := new(history.History)
	h.Declare("o", history.Terms{Once: true})
	h.Declare("u", history.Terms{AnyOrder: true})
	h.Declare("d", history.Terms{Repeats: true})
	h.Declare("r", history.Terms{Retained: true})
	h.Declare("l", history.Terms{Live: true})
	var unit history.Unit
	connection := h.Connect()
	deliver := func(c history.Copy) { h.Deliver(c, connection) }
	for step := range strings.SplitSeq(script, ",") {
		words := strings.Fields(step)
		var copies []history.Copy
		for _, word := range words[1:] {
			number, _ := strconv.Atoi(word[1:])
			copies = append(copies, history.Copy{Producer: "p", Queue: word[:1], Number: number})
		}
		each := func(records ...func(history.Copy)) func() {
			return func() {
				for _, c := range copies {
					for _, record := range records {
						record(c)
					}
				}
			}
		}
		map[string]func(){
			"send":      func() { unit = h.Send(copies...) },
			"confirm":   func() { h.Confirm(unit) },
			"refuse":    func() { h.Refuse(unit) },
			"deliver":   each(deliver),
			"take":      each(deliver, h.Acknowledge),
			"settle":    each(deliver, h.Acknowledge, h.ConfirmAcknowledgement),
			"read":      each(h.Read),
			"crash":     func() { h.Fault("a crash"); connection = h.Connect() },
			"garble":    func() { h.Garble("a", "noise") },
			"stay-down": func() { h.FailToOpen("it is damaged") },
			"drain":     h.Drain,
		}[words[0]]()
	}
	return h
}

func TestCheckAllowsWhatThePromisesDo(t *testing.T) {
	for rule, script := range map[string]string{
		"a confirmed message arrives":             "send a0, confirm, settle a0, drain",
		"a delivery may beat its confirmation":    "send a0, settle a0, confirm, drain",
		"a unit in doubt may vanish":              "send a0 b0, crash, send a1, confirm, take a1, drain",
		"a unit in doubt may arrive":              "send a0 b0, crash, take a0 b0, drain",
		"an unconfirmed acknowledgement may fail": "send a0 a1, confirm, take a0 a1, crash, take a0 a1, drain",
		"what was left comes after later ones":    "send a0 a1 a2, confirm, deliver a0, settle a1, crash, take a0 a2, drain",
		"a refused message vanishes":              "send a0, refuse, drain",
		"routes may overtake":                     "send u0 u1, confirm, take u1 u0, drain",
		"a foreign bridge may repeat":             "send d0 d1 d2, confirm, settle d0 d1 d0 d1 d2, drain",
		"a value in doubt may be either":          "send r0, confirm, send r1, crash, read r0, send r2, crash, read r2, drain",
		"a live subscriber misses its absence":    "send l0 l1 l2 l3 l4, confirm, take l1, crash, take l3, drain",
		"a live subscriber misses a refused one":  "send l0, send l1, refuse, send l2, take l0 l2, drain",
		"nothing is lost before the drain":        "send a0, confirm",
	} {
		t.Run(rule, func(t *testing.T) {
			if report := play(script).Check(); len(report.Violations) > 0 {
				t.Errorf("%q has the violations %q, want none", script, report.Examples)
			}
		})
	}
}

func TestCheckCatchesEachViolation(t *testing.T) {
	for _, tc := range []struct {
		rule, script string
		want         history.Kind
	}{
		{"a confirmed message never comes", "send a0, confirm, crash, drain", history.Lost},
		{"one group misses a confirmed fan-out", "send a0 b0, confirm, take a0, drain", history.Lost},
		{"an unacknowledged message does not return", "send a0, deliver a0, crash, drain", history.Lost},
		{"a live subscriber has a gap", "send l0 l1 l2, confirm, take l0 l2, drain", history.Skipped},
		{"QoS 2 comes again after a crash", "send o0, confirm, take o0, crash, take o0, drain", history.Doubled},
		{"a bridge stores a message twice", "send u0, confirm, take u0 u0, drain", history.Doubled},
		{"a foreign bridge repeats one and loses one", "send d0 d1, confirm, take d0 d0, drain", history.Lost},
		{"a foreign bridge swaps two", "send d0 d1, confirm, take d1 d0 d1, drain", history.Reordered},
		{"two messages swap", "send a0 a1, confirm, take a1 a0, drain", history.Reordered},
		{"two messages swap across a crash", "send a0 a1, confirm, take a1, crash, take a0, drain", history.Reordered},
		{"two redeliveries swap", "send a0 a1, confirm, deliver a0 a1, crash, take a1 a0, drain", history.Reordered},
		{"half of a transaction in doubt", "send a0 a1, crash, take a0, drain", history.Partial},
		{"half of a fan-out in doubt", "send a0 b0, crash, take b0, drain", history.Partial},
		{"a settled message returns", "send a0, confirm, settle a0, crash, take a0, drain", history.Undone},
		{"a confirmed value is replaced by an older", "send r0, confirm, send r1, confirm, crash, read r0", history.Stale},
		{"a value that was read is replaced by an older", "send r0, confirm, send r1, read r1, crash, read r0", history.Stale},
		{"a message comes from nowhere", "take a0", history.Invented},
		{"a message comes to the wrong queue", "send a0, send b1, take b0", history.Invented},
		{"an aborted transaction arrives", "send a0, refuse, take a0, drain", history.Invented},
		{"a message arrives ahead of its refusal", "send a0, take a0, refuse, drain", history.Invented},
		{"a body is damaged", "garble", history.Invented},
		{"the gateway stays down", "send a0, confirm, crash, stay-down", history.Unopened},
	} {
		t.Run(tc.rule, func(t *testing.T) {
			if report := play(tc.script).Check(); !maps.Equal(report.Violations, map[history.Kind]int{tc.want: 1}) {
				t.Errorf("%q has the violations %q, want one of kind %q", tc.script, report.Examples, tc.want)
			}
		})
	}
}

func TestReportCountsAndNamesTheFault(t *testing.T) {
	report := play("send a0, confirm, settle a0, send a1, send a2, refuse, crash, take a0").Check()
	if report.Confirmed != 1 || report.InDoubt != 1 || report.Deliveries != 2 || report.Redeliveries != 1 {
		t.Errorf("got %s, want 1 confirmed, 1 in doubt, 2 deliveries and 1 repeat", report)
	}
	if got := strings.Join(report.Examples, "\n"); !strings.Contains(got, "p 0 for a") || !strings.Contains(got, "fault 1: a crash") {
		t.Errorf("the examples are %q, want the message and the fault named", got)
	}
}
