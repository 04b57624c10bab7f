package activemq

import (
	"regexp"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

// audit reports all in a bean that the import has not used, unless the schema says that it is harmless.
func (im *conversion) audit(b *bean) {
	if b.audited {
		return
	}
	b.audited = true
	if !b.used {
		im.auditUnused(b)
		return
	}
	for _, p := range b.properties {
		im.auditProperty(b, p)
	}
}

func (im *conversion) auditUnused(b *bean) {
	if d, ok := differences[b.kind]; ok {
		im.noteAt(d.rank, b, b.at, "%s is not carried over; %s", b, d.advice)
	} else if !slices.Contains(harmlessKinds, b.kind) {
		im.unresolved(b, "%s is not carried over; %s", b, unknownAdvice)
	}
}

func (im *conversion) auditProperty(b *bean, p *property) {
	values := flatten(p.values, map[*bean]bool{})
	if !p.read && (len(values) == 0 || slices.Contains(harmlessProperties[b.kind], p.name)) {
		return
	}
	d, isKnown := differences[b.kind+" "+p.name]
	switch {
	case p.read, !isKnown && values[0].bean != nil:
		for _, v := range values {
			if v.bean != nil {
				im.audit(v.bean)
			}
		}
	case !isKnown:
		im.noteAt(importer.Unresolved, b, p.at, "%.80s of %s is not carried over; %s", p.name, b, unknownAdvice)
	case !d.isHarmless(im.filled(b, p.name)):
		im.noteAt(d.rank, b, p.at, "%s of %s is not carried over; %s", p.name, b, d.advice)
	}
}

// passiveClass matches the classes whose beans move no message, and guard none, unless the broker refers to them.
var passiveClass = regexp.MustCompile(`(?i)^org\.(jasypt|eclipse\.jetty|jolokia|springframework\.jmx)\.|\.insight\.log\.|(DataSource|HikariConfig|ConnectionFactory)$`)

// auditOutside reports the top-level beans that the broker does not refer to, but that may act by themselves, as a Camel route does.
func (im *conversion) auditOutside(beans []*bean) {
	for _, b := range beans {
		isPart := enclosing[b.kind] != "" && !strings.HasSuffix(b.kind, "Connector") || strings.HasSuffix(b.kind, "Plugin") || strings.HasSuffix(b.kind, "Strategy")
		if !isPart && !slices.Contains(passiveKinds, b.kind) && !passiveClass.MatchString(b.class) && !b.used {
			im.audit(b)
		}
	}
}
