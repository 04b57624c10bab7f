package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestImportPrintsTheResultAndItsNotes(t *testing.T) {
	t.Parallel()
	const xml = "\n<broker brokerName='dc1' useMirroredQueues='true'/>"
	file := filepath.Join(t.TempDir(), "activemq.xml")
	if err := os.WriteFile(file, []byte(xml), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct{ argument, input, result, note, failure string }{
		{argument: file, result: `name = "dc1"`, note: file + ":2: unresolved: useMirroredQueues"},
		{argument: "-", input: xml, result: `name = "dc1"`, note: "standard input:2: "},
		{argument: "-", input: "<broker>", failure: "standard input:1: invalid XML inside the <broker>"},
		{argument: "-", input: "\ufeffallow_anonymous true\r\nlistener 1884\r\nwrong", result: "mqtt://0.0.0.0:1884", note: "standard input:3: unresolved: "},
		{argument: "-", input: "\x00\xb5\x00mosquitto db", failure: "load it with trestle import --state"},
		{argument: "-", failure: "standard input is empty"},
		{argument: file + "x", failure: "name a readable mosquitto.conf or activemq.xml"},
	} {
		var result, notes strings.Builder
		root := rootCommand()
		root.SetArgs([]string{"import", tc.argument})
		root.SetIn(strings.NewReader(tc.input))
		root.SetOut(&result)
		root.SetErr(&notes)
		err := root.ExecuteContext(t.Context())
		if (err != nil) != (tc.failure != "") || err != nil && (!strings.Contains(err.Error(), tc.failure) || result.Len() > 0) {
			t.Errorf("%+v: failed with %v, and printed %q", tc, err, result.String())
		}
		if !strings.Contains(result.String(), tc.result) || !strings.HasPrefix(notes.String(), tc.note) {
			t.Errorf("%+v: printed %q, with notes %q", tc, result.String(), notes.String())
		}
	}
}
