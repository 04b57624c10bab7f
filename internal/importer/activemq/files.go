package activemq

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

// maxImports ends a chain of <import> elements that reaches one file by ever new paths.
const maxImports = 256

var (
	// confFolder matches the ways in which a location names the folder of activemq.xml. The start script puts that folder on the class path.
	confFolder = regexp.MustCompile(`^(classpath\*?:/*|\$\{(activemq\.conf|karaf\.etc)\}/*|\$\{activemq\.(base|home)\}/conf(/+|$))`)
	homeFolder = regexp.MustCompile(`^\$\{activemq\.(base|home)\}/*`)
	// remoteLocation matches a URL, and a path that Windows would fetch from a file server.
	remoteLocation = regexp.MustCompile(`^([A-Za-z][\w+.-]+:|[/\\]{2})`)
	fileScheme     = regexp.MustCompile(`^file:(//(/|\$))?`)
)

// locate returns the path that a location names. A relative one starts at the folder from.
func (im *conversion) locate(location, from string) (string, error) {
	path := strings.TrimSpace(location)
	isFileURL := fileScheme.MatchString(path)
	path = fileScheme.ReplaceAllString(path, "$2")
	switch {
	case confFolder.MatchString(path):
		from, path = im.folder, confFolder.ReplaceAllString(path, "")
	case homeFolder.MatchString(path):
		from, path = filepath.Join(im.folder, ".."), homeFolder.ReplaceAllString(path, "")
	case remoteLocation.MatchString(path):
		return "", errors.New("a file on another machine is not fetched; save it beside activemq.xml and name it there")
	case isFileURL && strings.HasPrefix(strings.TrimPrefix(path, "./"), "conf/"):
		// A relative file: URL starts at the working directory, which is above conf.
		from, path = im.folder, strings.TrimPrefix(strings.TrimPrefix(path, "./"), "conf/")
	}
	switch {
	case hasPlaceholder(path):
		return "", fmt.Errorf("the path %.200q has a placeholder that only the broker's start script sets; write the path in full", location)
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	}
	return filepath.Join(from, path), nil
}

// readFile reads the file at a location. Its error is a sentence that says which file is lacking and what to do.
func (im *conversion) readFile(location, from string) (path string, _ importer.Text, _ error) {
	path, err := im.locate(location, from)
	if err != nil {
		return "", importer.Text{}, err
	}
	text, err := importer.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return path, text, fmt.Errorf("%.300s does not exist; copy it from the broker and import again", path)
	}
	if err != nil {
		return path, text, fmt.Errorf("%w; make it a readable file and import again", err)
	}
	return path, text, nil
}

// readBeans finds the broker, and returns the top-level beans of a file and of those that it imports.
func (im *conversion) readBeans(file string, text importer.Text) ([]*bean, error) {
	top, err := readElements(file, text)
	if err != nil {
		return nil, err
	}
	read := []string{filepath.Clean(file)}
	definitions, err := im.definitions(top, &read)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(definitions, isBroker) {
		im.fragment = true
		definitions = assemble(definitions)
	}
	builder := beanBuilder{byID: map[string]*bean{}}
	var beans []*bean
	for _, e := range definitions {
		b := builder.define(e)
		beans = append(beans, b)
		if b.kind != "broker" {
			continue
		}
		if im.broker != nil {
			return nil, b.at.Errorf("this is a second <broker>; put each broker in its own file")
		}
		im.broker = b
	}
	if im.broker == nil || im.broker.kind != "broker" {
		return nil, importer.Position{File: file}.Errorf("there is no <broker> in this file, and no part of one such as <networkConnectors>; import ActiveMQ's activemq.xml")
	}
	im.broker.used = true
	return beans, nil
}

func isBroker(e *element) bool {
	return e.name == "broker" || e.name == "brokerService" || e.name == "bean" && kindOfClass(strings.TrimSpace(e.get("class"))) == "broker"
}

// definitions returns the elements that define beans, with each <beans> and <import> replaced by what it holds.
func (im *conversion) definitions(elements []*element, read *[]string) (found []*element, err error) {
	for _, e := range elements {
		var inside []*element
		switch e.name {
		case "description":
		case "beans", "blueprint":
			inside = e.children
			if e.get("profile") != "" {
				im.noteAt(importer.Unresolved, nil, e.at, "the beans of the profile %.80q were read as if it were active; remove them from the XML if it is not", e.get("profile"))
			}
		case "import":
			inside, err = im.imported(e, read)
			if err != nil {
				return nil, err
			}
		default:
			found = append(found, e)
		}
		more, err := im.definitions(inside, read)
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	return found, nil
}

// consoleFile matches the files that set up ActiveMQ's web console, which Trestle's own replaces.
var consoleFile = regexp.MustCompile(`(^|[/:])jetty(-spring)?\.xml$`)

func (im *conversion) imported(e *element, read *[]string) ([]*element, error) {
	location := strings.TrimSpace(e.get("resource"))
	if consoleFile.MatchString(location) {
		return nil, nil
	}
	path, text, err := im.readFile(location, filepath.Dir(e.at.File))
	switch {
	case err != nil:
		im.noteAt(importer.Unresolved, nil, e.at, "the file of this <import> was not read: %v", err)
		return nil, nil
	case slices.Contains(*read, path):
		return nil, nil
	case len(*read) == maxImports:
		return nil, e.at.Errorf("more than %d files are imported; check that none imports itself", maxImports)
	}
	*read = append(*read, path)
	return readElements(path, text)
}

// enclosing has the element that holds each part of a broker.
var enclosing = map[string]string{
	"transportConnector": "transportConnectors", "transportConnectors": "broker",
	"networkConnector": "networkConnectors", "networkConnectors": "broker",
	"policyEntry": "policyEntries", "policyEntries": "policyMap", "policyMap": "destinationPolicy", "destinationPolicy": "broker",
	"virtualTopic": "virtualDestinations", "compositeQueue": "virtualDestinations", "compositeTopic": "virtualDestinations",
	"virtualDestinations": "virtualDestinationInterceptor", "virtualDestinationInterceptor": "destinationInterceptors", "destinationInterceptors": "broker",
	"authorizationEntry": "authorizationEntries", "authorizationEntries": "authorizationMap", "authorizationMap": "map", "map": "authorizationPlugin",
	"authenticationUser": "users", "users": "simpleAuthenticationPlugin", "plugins": "broker",
	"kahaDB": "persistenceAdapter", "jdbcPersistenceAdapter": "persistenceAdapter", "persistenceAdapter": "broker",
	"destinations": "broker", "sslContext": "broker", "systemUsage": "broker", "managementContext": "broker",
}

// assemble puts the parts of a fragment into a <broker>, so that they are read like those of a whole file.
func assemble(elements []*element) (definitions []*element) {
	holders := map[string]*element{}
	var place func(e *element)
	place = func(e *element) {
		name := enclosing[e.name]
		if strings.HasSuffix(e.name, "Plugin") {
			name = "plugins"
		}
		if name == "" {
			definitions = append(definitions, e)
			return
		}
		if holders[name] == nil {
			holders[name] = &element{name: name, at: e.at}
			place(holders[name])
		}
		// A list that is given twice becomes one.
		earlier := holders[e.name]
		if earlier != nil && earlier != e {
			earlier.children = append(earlier.children, e.children...)
			return
		}
		if strings.HasSuffix(e.name, "s") {
			holders[e.name] = e
		}
		holders[name].children = append(holders[name].children, e)
	}
	for _, e := range elements {
		place(e)
	}
	return definitions
}
