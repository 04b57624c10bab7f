package userfile_test

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/trestle-mq/trestle/internal/cli/userfile"
)

type users = []userfile.User

func TestFormats(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]users{
		"# devices\nd1:$7$101$a$b\n\nzoë:$6$a$b":                {{Name: "d1", PasswordHash: "$7$101$a$b", Line: 2}, {Name: "zoë", PasswordHash: "$6$a$b", Line: 4}},
		"name\n00:1b:44\n#7\n":                                  {{Name: "00:1b:44", Line: 2}, {Name: "#7", Line: 3}},
		"Roles,Username,password\na b,d1,\"x,:$y\"\n,,\n,d2,\n": {{Name: "d1", Password: "x,:$y", Roles: []string{"a", "b"}, Line: 2}, {Name: "d2", Roles: []string{}, Line: 4}},
		"name;certificate;\nd1;TRUE;\n":                         {{Name: "d1", Certificate: true, Line: 2}},
		"name\tpassword_hash\nd1\t$6$a$b\n":                     {{Name: "d1", PasswordHash: "$6$a$b", Line: 2}},
		"{\"only_new\": true, \"items\": [\n{\"name\": \"d1\"},\n\n{\"name\": \"d2\",\n\"roles\": [\"a\"]}]}": {{Name: "d1", Line: 2}, {Name: "d2", Roles: []string{"a"}, Line: 4}},
		`[{"name": "d1", "password": " x"}]`: {{Name: "d1", Password: " x", Line: 1}},
	} {
		windows := strings.ReplaceAll(text, "\n", "\r\n")
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		for _, saved := range []string{text, "\ufeff" + windows, wide, strings.ReplaceAll(text, "\n", "\r")} {
			got, err := userfile.Read([]byte(saved))
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%q gave %+v, %v; want %+v", saved, got, err, want)
			}
		}
	}
}

func TestErrorsNameTheLineAndQuoteNothing(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"":                                "no users",
		"name,password\n":                 "no users",
		"d1,SECRET\n":                     "line 1: the format is not known",
		"d1:SECRET\n":                     "line 1: the format is not known",
		"d1:$6$a$b\nd2:SECRET\n":          "line 2: it is not NAME:HASH",
		"user,SECRET\n":                   "line 1: column 2 has an unknown heading",
		"name,user\n":                     "line 1: column 2 is a second column",
		"name,password\n\nd1,SECRET,x\n":  "line 3: it has 3 columns",
		"name,password\nd1, SECRET\n":     "line 2: the password starts or ends with a space",
		"name,password\nd1,SECRET\"\n":    "line 2",
		"name,password\nd1,SECRET\xe9\n":  "line 2: the text is not UTF-8",
		"name,\nd1,SECRET\n":              "line 2: column 2 has a value but no heading",
		"name,certificate\nd1,SECRET\n":   "line 2: certificate must be",
		"name\nd1\nname\n":                "line 3: it repeats the header",
		"[\n{\"password\": SECRET}]":      "line 2: it is not valid JSON",
		"[\n{},\n{\"SECRET\": 1}]":        "line 3: item 2 has an unknown field",
		`{"users": [{"name": "SECRET"}]}`: "no list of users",
	} {
		_, err := userfile.Read([]byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestReadNames(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"# revoked\n a:1 \n", "site,name\nx,a:1\n", "a:1:$6$a$b", `{"items": [{"name": "a:1", "sessions": 0}], "next": ""}`} {
		got, err := userfile.ReadNames([]byte(text))
		if err != nil || len(got) != 1 || got[0].Name != "a:1" {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
	if got, err := userfile.ReadNames([]byte("d1,password1\n")); err == nil {
		t.Errorf("a row without a header gave %+v", got)
	}
}
