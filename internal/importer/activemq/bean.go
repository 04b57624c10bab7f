package activemq

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

// These kinds of bean stand for something that is no class of ActiveMQ's. None can be an element's name.
const (
	kindForeign = "(foreign)"
	kindMissing = "(missing)"
	kindList    = "(list)"
	kindMap     = "(map)"
)

// A bean is an object that the XML describes. ActiveMQ's own elements are short for Spring's <bean> and <property>,
// so both spellings become the same beans. A bean records what the import has used of it, so that the rest can be reported.
// A nil bean has no properties.
type bean struct {
	// kind is the name of the bean's element in ActiveMQ's schema.
	kind string
	// class is that of a plain Spring bean, or the id that a reference to a missing bean has.
	class      string
	at         importer.Position
	properties []*property
	parent     *bean

	used, audited bool
	// table and key say where the notes about this bean, and those inside it, stand.
	table *importer.Table
	key   string
}

type property struct {
	name   string
	at     importer.Position
	values []value
	read   bool
}

// A value is a text, or else a bean.
type value struct {
	text string
	bean *bean
}

// String names the bean as the XML does.
func (b *bean) String() string {
	switch {
	case b.kind == kindMissing:
		return fmt.Sprintf("the bean %.80q, which these files do not define,", b.class)
	case b.class != "":
		return fmt.Sprintf("the bean of class %.200q", b.class)
	}
	return fmt.Sprintf("<%.80s>", strings.Trim(b.kind, "()"))
}

// standsAt makes the notes about a bean stand at a key of a table, or at its header if key is empty. The first call holds.
func (b *bean) standsAt(table *importer.Table, key string) {
	if b != nil && b.table == nil {
		b.table, b.key = table, key
	}
}

func (b *bean) place() (table *importer.Table, key string) {
	for ; b != nil; b = b.parent {
		if b.table != nil {
			return b.table, b.key
		}
	}
	return nil, ""
}

// values returns what a property holds, and marks it as read. If it is set twice, the last holds.
func (b *bean) values(name string) (values []value) {
	if b == nil {
		return nil
	}
	for _, p := range b.properties {
		if p.name == name {
			p.read = true
			values = p.values
		}
	}
	return flatten(values, map[*bean]bool{})
}

// flatten replaces each list by its items, once, since lists can refer to each other.
func flatten(values []value, seen map[*bean]bool) (flat []value) {
	for _, v := range values {
		switch {
		case v.bean == nil || v.bean.kind != kindList:
			flat = append(flat, v)
		case !seen[v.bean]:
			seen[v.bean] = true
			v.bean.used = true
			flat = append(flat, flatten(v.bean.properties[0].values, seen)...)
		}
	}
	return flat
}

// has reports whether a property holds anything. It does not mark it as read.
func (b *bean) has(name string) bool {
	return b != nil && slices.ContainsFunc(b.properties, func(p *property) bool { return p.name == name && len(p.values) > 0 })
}

// children returns those beans of a property that have one of the kinds, and marks them as used. The audit reports the others.
func (b *bean) children(name string, kinds ...string) (found []*bean) {
	for _, v := range b.values(name) {
		if v.bean != nil && slices.Contains(kinds, v.bean.kind) {
			v.bean.used = true
			found = append(found, v.bean)
		}
	}
	return found
}

func (b *bean) child(name string, kinds ...string) *bean {
	return cmp.Or(b.children(name, kinds...)...)
}

// dismiss keeps the audit from reporting anything in a bean, for which one note has been made or none is needed.
func (b *bean) dismiss() {
	if b != nil {
		b.used, b.audited = true, true
	}
}

// kindsOfClasses has the classes whose element is not simply their name with a small first letter.
var kindsOfClasses = map[string]string{
	"BrokerService": "broker", "XBeanBrokerService": "broker",
	"ActiveMQQueue": "queue", "ActiveMQTopic": "topic", "ActiveMQTempQueue": "tempQueue", "ActiveMQTempTopic": "tempTopic",
	"XBeanAuthorizationEntry": "authorizationEntry", "XBeanAuthorizationMap": "authorizationMap", "DefaultAuthorizationMap": "authorizationMap",
	"DiscardingDeadLetterStrategy": "discarding", "DiscoveryNetworkConnector": "networkConnector", "SpringSslContext": "sslContext",
	"KahaDBPersistenceAdapter": "kahaDB", "MultiKahaDBPersistenceAdapter": "mKahaDB", "FilteredKahaDBPersistenceAdapter": "filteredKahaDB",
	"LevelDBPersistenceAdapter": "levelDB", "LevelDBStore": "levelDB", "ElectingLevelDBStore": "replicatedLevelDB",
	"JDBCPersistenceAdapter": "jdbcPersistenceAdapter", "PersistenceAdapterFactoryBean": "journaledJDBC",
	"LeaseDatabaseLocker": "lease-database-locker", "DefaultDatabaseLocker": "database-locker",
	"TransactDatabaseLocker": "transact-database-locker", "SharedFileLocker": "shared-file-locker",
	"SubQueueSelectorCacheBrokerPlugin": "virtualSelectorCacheBrokerPlugin", "DestinationPathSeparatorBroker": "destinationPathSeparatorPlugin",
	"UDPTraceBrokerPlugin": "udpTraceBrokerPlugin",
}

// kindsOfElements has the other names that a kind goes by.
var kindsOfElements = map[string]string{
	"brokerService": "broker", "kahaDBPersistenceAdapter": "kahaDB", "discardingDeadLetterStrategy": "discarding",
}

func kindOfClass(class string) string {
	simple := class[strings.LastIndexByte(class, '.')+1:]
	if !strings.HasPrefix(class, "org.apache.activemq.") || simple == "" {
		return kindForeign
	}
	return cmp.Or(kindsOfClasses[simple], strings.ToLower(simple[:1])+simple[1:])
}

// constructors has the properties that each kind's constructor sets, in order.
var constructors = map[string][]string{
	"queue": {"physicalName"}, "topic": {"physicalName"}, "authenticationUser": {"username", "password", "groups"},
	"simpleAuthenticationPlugin": {"users"}, "authorizationPlugin": {"map"}, "authorizationMap": {"authorizationEntries"},
}

// springAttributes say how Spring manages a bean, and not what it does.
var springAttributes = strings.Fields("id class init-method destroy-method depends-on lazy-init scope singleton primary autowire-candidate")

// A beanBuilder turns elements into beans.
type beanBuilder struct {
	// byID has a bean for each id that is defined or referred to. It is of kindMissing until its definition is read.
	byID map[string]*bean
}

func (bb *beanBuilder) reference(id string, at importer.Position) *bean {
	id = strings.TrimSpace(id)
	if bb.byID[id] == nil {
		bb.byID[id] = &bean{kind: kindMissing, class: id, at: at}
	}
	return bb.byID[id]
}

// define builds a top-level bean, which others may refer to. As in Spring, a later one with the same id replaces it.
func (bb *beanBuilder) define(e *element) *bean {
	id := e.get("id")
	if e.name == "bean" {
		id = cmp.Or(id, e.get("name"))
	}
	b := new(bean)
	if id != "" {
		b = bb.reference(id, e.at)
	}
	bb.fill(b, e, nil)
	return b
}

func (bb *beanBuilder) fill(b *bean, e *element, parent *bean) {
	*b = bean{kind: cmp.Or(kindsOfElements[e.name], e.name), at: e.at, parent: parent}
	switch e.name {
	case "list", "set", "array":
		b.kind = kindList
		b.properties = []*property{{values: bb.content(e, b), read: true}}
		return
	case "map", "props":
		b.kind = kindMap
		for _, entry := range e.children {
			b.add(entry.get("key"), entry, bb.content(entry, b)...)
		}
		return
	case "bean":
		b.class = strings.TrimSpace(e.get("class"))
		b.kind = kindOfClass(b.class)
	}
	for _, a := range e.attributes {
		bb.addAttribute(b, e, a)
	}
	arguments := 0
	for _, child := range e.children {
		switch {
		case child.name == "description":
		case child.name == "property":
			b.add(child.get("name"), child, bb.content(child, b)...)
		case child.name == "constructor-arg":
			b.add(argumentName(b.kind, child, arguments), child, bb.content(child, b)...)
			arguments++
		case len(child.attributes) > 0:
			b.add(child.name, child, bb.value(child, b))
		default:
			b.add(child.name, child, bb.content(child, b)...)
		}
	}
}

func (b *bean) add(name string, e *element, values ...value) {
	b.properties = append(b.properties, &property{name: name, at: e.at, values: values})
}

func (bb *beanBuilder) addAttribute(b *bean, e *element, a attribute) {
	isPlain := e.name == "bean"
	id, isReference := strings.CutPrefix(a.value, "#")
	switch {
	case slices.Contains(springAttributes, a.name), isPlain && a.name == "name", !isPlain && a.value == "#null":
	case strings.HasSuffix(a.name, "-ref"):
		b.add(strings.TrimSuffix(a.name, "-ref"), e, value{bean: bb.reference(a.value, e.at)})
	case isPlain || !isReference || strings.HasPrefix(id, "{"):
		b.add(a.name, e, value{text: a.value})
	case strings.HasPrefix(id, "#"): // In ActiveMQ's own elements, ## stands for a plain #.
		b.add(a.name, e, value{text: id})
	default:
		b.add(a.name, e, value{bean: bb.reference(id, e.at)})
	}
}

func argumentName(kind string, argument *element, position int) string {
	index, err := strconv.Atoi(argument.get("index"))
	if err == nil {
		position = index
	}
	names := constructors[kind]
	switch {
	case len(names) > 1 && argument.get("name") != "":
		return argument.get("name")
	case position >= 0 && position < len(names):
		return names[position]
	}
	return "constructor-arg " + strconv.Itoa(position)
}

// content returns the values in an element that holds a property or a collection.
func (bb *beanBuilder) content(e *element, owner *bean) (values []value) {
	if text, ok := e.lookup("value"); ok {
		return []value{{text: text}}
	}
	id := cmp.Or(e.get("ref"), e.get("value-ref"))
	if id != "" {
		return []value{{bean: bb.reference(id, e.at)}}
	}
	for _, child := range e.children {
		if child.name != "null" && child.name != "description" {
			values = append(values, bb.value(child, owner))
		}
	}
	text := strings.TrimSpace(string(e.text))
	if len(e.children) == 0 && text != "" {
		return []value{{text: text}}
	}
	return values
}

func (bb *beanBuilder) value(e *element, owner *bean) value {
	switch e.name {
	case "value":
		return value{text: string(e.text)}
	case "ref":
		return value{bean: bb.reference(cmp.Or(e.get("bean"), e.get("local"), e.get("component-id")), e.at)}
	}
	b := new(bean)
	bb.fill(b, e, owner)
	return value{bean: b}
}
