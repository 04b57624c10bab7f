package activemq

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

func TestProperties(t *testing.T) {
	t.Parallel()
	for content, want := range map[string]string{
		"a=1\n  b : 2 \nc 3\nd\ne==5":     `a="1" b="2 " c="3" d="" e="=5" `,
		"# a=1 \\\n! b=2\nc=#3":           `c="#3" `,
		"a=1,\\\n   2\\\\\nb=\\":          `a="1,2\\" b="" `,
		`a\=b\ c=\t\u00e9\q\ud83d\ude00`:  `a=b c="\téq😀" `,
		"a=1\nb=2\na=3":                   `b="2" a="3" `,
		"a=caf\xe9":                       `a="café" `,
		"a=1\nb=c:\\users\\hunter2\\file": `f:2: \u is not followed by four hexadecimal digits; write a plain backslash as \\`,
	} {
		pairs, err := parseProperties("f", content)
		var got strings.Builder
		for _, p := range pairs {
			fmt.Fprintf(&got, "%s=%q ", p.key, p.value)
		}
		if err != nil {
			got.WriteString(err.Error())
		}
		wantEqual(t, got.String(), want)
	}
}

func FuzzProperties(f *testing.F) {
	f.Add("a = 1\\\n  2\n# b\nc\\:d \\u00e9\\")
	f.Fuzz(func(t *testing.T, content string) {
		pairs, _ := parseProperties("f", content)
		for _, p := range pairs {
			escape := func(text string) (escaped string) {
				for _, unit := range utf16.Encode([]rune(text)) {
					escaped += fmt.Sprintf(`\u%04x`, unit)
				}
				return escaped
			}
			again, err := parseProperties("f", escape(p.key)+"="+escape(p.value))
			if err != nil || len(again) != 1 || again[0].key != p.key || again[0].value != p.value || !utf8.ValidString(p.key+p.value) {
				t.Fatalf("%+v was read again as %+v, %v", p, again, err)
			}
		}
	})
}

const loginConfig = `/* two
entries */ "a b" { x.One Required; // none
  x.Two optional debug=true path = "c:\\d // e;" ; };
empty {};`

func TestLoginConfig(t *testing.T) {
	t.Parallel()
	entries, err := parseLoginConfig("f", loginConfig)
	wantEqual(t, fmt.Sprint(entries["a b"][0].flag, entries["a b"][1].options, entries["a b"][1].at.Line, len(entries), err), `requiredmap[debug:true path:c:\d // e;] 3 2 <nil>`)
	for content, want := range map[string]string{
		"a {\nx required p=hunter2 hunter2;};": "f:2: = is missing",
		"a { x required; }":                    "f:1: ; is missing",
		"a { x; };":                            "f:1: a login module or the closing } is missing",
		"a { x required":                       "f:1: = is missing",
		"a {};\na {};":                         `f:2: the entry "a" is there twice`,
	} {
		_, err := parseLoginConfig("f", content)
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v, want %q", content, err, want)
		}
	}
}

func FuzzLoginConfig(f *testing.F) {
	f.Add(loginConfig)
	f.Add(sample(f, "login.config"))
	f.Fuzz(func(t *testing.T, content string) {
		entries, err := parseLoginConfig("f", content)
		if err != nil && (entries != nil || !strings.HasPrefix(err.Error(), "f:")) {
			t.Fatalf("got %v with the error %v", entries, err)
		}
	})
}

func TestPlaceholders(t *testing.T) {
	t.Parallel()
	configurer := func(locations string) string { return `<context:property-placeholder location="` + locations + `"/>` }
	queue := func(name string) string { return `<destinations><queue physicalName="` + name + `"/></destinations>` }
	declared := func(name string) string { return "[[queue]]\nname = '" + name + "'" }
	const inline = `<bean class="org.springframework.context.support.PropertySourcesPlaceholderConfigurer">
<property name="properties"><props><prop key="a">inline</prop><prop key="z">z</prop></props></property>
<property name="locations"><list><value>file:conf/one</value></list></property></bean>`
	wantTranslations(t, []translation{
		{"nested", configurer("classpath:one") + queue("${b}.${${which}}"), declared("1.x.1"), ""},
		{"the last file wins", configurer("file:${activemq.base}/conf/one, two") + queue("${a}"), declared("2"), ""},
		{"the first configurer wins", configurer("one") + configurer("two") + queue("${a}"), declared("1"), ""},
		{"a file overrides the XML", inline + queue("${a}${z}"), declared("1z"), ""},
		{"a default", configurer("one") + queue("${a:no}${c:yes}"), declared("1yes"), "its default is used"},
		{"undefined", configurer("one") + queue("${c}"), "", "!${c}, which no properties file defines"},
		{"a loop", configurer("one") + queue("${loop}"), "", "!${loop}"},
		{"an expression", queue("#{1 + 1}"), "", "!an expression"},
		{"a lacking file", configurer("one,three") + queue("${a}"), declared("1"), "!three does not exist"},
		{"a folder", configurer(".") + queue("${a:b}"), declared("b"), "!not a regular file"},
	}, files{"one": "a=1\nb=${a}.x\nwhich=a\nloop=${loop}${loop}", "two": "a=2"})
}

func FuzzPlaceholders(f *testing.F) {
	f.Add("${a}-${b:${c}}", "${b}${b}", "${a:{}}")
	f.Fuzz(func(t *testing.T, text, a, b string) {
		x := expansion{values: map[string]string{"a": a, "b": b}}
		filled := x.fill(text)
		if len(filled) > len(text)+maxLookups*max(len(a), len(b)) || !strings.Contains(text, "${") && filled != text {
			t.Fatalf("%q became %q", text, filled)
		}
	})
}
