package content

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A format is a syntax in which a password can be embedded.
type format struct {
	name       string
	extensions []string
	// looksLike matches a text of this format under any name. It may be nil.
	looksLike func(string) bool
	// read returns the strings that a consumer gets.
	read func(string) ([]string, error)
}

var formats = []format{
	{"JSON", []string{".json", ".dockerconfigjson"}, regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`).MatchString, readJSON},
	{"YAML", []string{".yaml", ".yml"}, nil, readYAML},
	{"XML", []string{".xml"}, regexp.MustCompile(`^\s*<\?xml `).MatchString, readXML},
	{"Java properties", []string{".properties"}, nil, readProperties},
	uri,
}

var uri = format{"a URI", nil, regexp.MustCompile(`^(jdbc:)?[a-z][-+a-z0-9]*://[^;]*$`).MatchString, readURI}

// stand takes the place of a password, to find out how a text is meant to be read.
const stand = "Stand0In0For0The0Password"

var (
	alphanumeric = regexp.MustCompile(`[A-Za-z0-9]{6,}`)
	// midLine matches a password with more after it on its line, unless quotes allow a line break.
	midLine   = regexp.MustCompile("(?m)^[^\"'`\n]*\"?[^\"'`\n]*" + stand + "[^\r\n]").MatchString
	uriInText = regexp.MustCompile(`(jdbc:)?[a-z][-+a-z0-9]*://[^\s"'<>;]*` + stand + `[^\s"'<>;]*`)
)

// Misread returns the format in which a consumer of text gets something other than password.
// name is the text's key or file name. The result is empty if the text does not have the
// password, if the consumer gets it back, or if the format is not certain.
func Misread(name, text, password string) string {
	trimmed := strings.TrimSpace(password) // An operator may trim it.
	marker := slices.MaxFunc(append(alphanumeric.FindAllString(password, -1), ""), func(a, b string) int { return len(a) - len(b) })
	if marker == "" || marker == password || !strings.Contains(text, marker) || strings.TrimSpace(text) == trimmed {
		return ""
	}
	if !strings.Contains(text, password) {
		password = trimmed
	}
	meant := strings.ReplaceAll(text, password, stand)
	for _, f := range formats {
		if !slices.Contains(f.extensions, path.Ext(name)) && (f.looksLike == nil || !f.looksLike(meant)) {
			continue
		}
		if misread, certain := f.misread(text, meant, password, marker); certain {
			return misread
		}
	}
	// In a file of another format, a URI is still a URI, and a quote still ends a string.
	for _, inner := range uriInText.FindAllString(meant, -1) {
		if misread, _ := uri.misread(strings.ReplaceAll(inner, stand, password), inner, password, marker); misread != "" {
			return misread
		}
	}
	isINI := slices.Contains([]string{".ini", ".cnf", ".cfg"}, path.Ext(name))
	if strings.HasSuffix(password, "\n") && midLine(meant) && (isINI || slices.Contains([]string{".conf", ".toml"}, path.Ext(name))) {
		return "lines of settings"
	}
	for _, quote := range []string{`"`, `'`} {
		// At either end of the password, a doubled quote would look the same.
		if strings.Contains(meant, quote+stand+quote) && strings.Contains(strings.Trim(password, quote), quote) && !isINI {
			return "a quoted string"
		}
	}
	return ""
}

// misread is Misread for one format. meant is text with a plain word for each literal password.
func (f format) misread(text, meant, password, marker string) (misread string, certain bool) {
	want, err := f.read(meant)
	if err != nil {
		return "", false
	}
	got, err := f.read(text)
	count := func(values []string, part string) int { return strings.Count(strings.Join(values, "\x00"), part) }
	trimmed := strings.TrimSpace(password)
	if err != nil || count(got, trimmed) < count(want, stand) {
		return f.name, true
	}
	// A URI has no further layer of escapes, so one that was escaped has to give the password too.
	// The "password" may be a line of which the URI has only a part.
	isMangled := func(value string) bool {
		return strings.Contains(value, marker) && !strings.Contains(value, trimmed) && !strings.Contains(trimmed, value)
	}
	if f.name == uri.name && slices.ContainsFunc(got, isMangled) {
		return f.name, true
	}
	for _, value := range got {
		if len(value) >= len(text) {
			continue
		}
		if inner := Misread("", value, password); inner != "" {
			return inner, true
		}
	}
	return "", true
}

func readJSON(text string) ([]string, error) {
	var document any
	err := json.Unmarshal([]byte(text), &document)
	return leaves(document), err
}

func readYAML(text string) (all []string, _ error) {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		all = append(all, leaves(document)...)
	}
}

func leaves(value any) (all []string) {
	switch v := value.(type) {
	case string:
		return []string{v}
	case []any:
		for _, item := range v {
			all = append(all, leaves(item)...)
		}
	case map[string]any:
		for _, item := range v {
			all = append(all, leaves(item)...)
		}
	}
	slices.Sort(all)
	return all
}

func readXML(text string) (all []string, _ error) {
	for decoder := xml.NewDecoder(strings.NewReader(text)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		switch t := token.(type) {
		case xml.CharData:
			all = append(all, string(t))
		case xml.StartElement:
			for _, attribute := range t.Attr {
				all = append(all, attribute.Value)
			}
		}
	}
}

var (
	propertyLine   = regexp.MustCompile(`(?s)(\\\r\n|\\.|[^\\\r\n])+`)
	propertyEscape = regexp.MustCompile(`(?s)\\((\r\n|\r|\n)[ \t]*|u[[:xdigit:]]{4}|.)`)
)

// readProperties returns the logical lines without their escapes, as Properties.load reads them.
func readProperties(text string) (lines []string, _ error) {
	for _, line := range propertyLine.FindAllString(text, -1) {
		lines = append(lines, propertyEscape.ReplaceAllStringFunc(line, func(escape string) string {
			switch char, _, _, err := strconv.UnquoteChar(escape, 0); {
			case escape[1] == '\r' || escape[1] == '\n':
				return ""
			case err == nil && strings.ContainsAny(escape[1:2], "tnrfu"):
				return string(char)
			}
			return escape[1:]
		}))
	}
	return lines, nil
}

var otherHosts = regexp.MustCompile(`(@[^/?#@,]*),[^/?#@]*`)

// readURI returns the password of a URI, and the values in its query.
func readURI(text string) ([]string, error) {
	// Databases allow a list of hosts, which net/url does not.
	parsed, err := url.Parse(otherHosts.ReplaceAllString(strings.TrimPrefix(strings.TrimSpace(text), "jdbc:"), "$1"))
	if err != nil {
		return nil, err
	}
	password, _ := parsed.User.Password()
	all := []string{password}
	query, err := url.ParseQuery(parsed.RawQuery)
	for _, values := range query {
		all = append(all, values...)
	}
	return all, err
}

// Address returns the port and the password of a text that is one URI. Either may be empty.
func Address(text string) (port, password string) {
	parsed, err := url.Parse(strings.TrimPrefix(text, "jdbc:"))
	if err != nil || !uri.looksLike(text) {
		return "", ""
	}
	password, _ = parsed.User.Password()
	return parsed.Port(), password
}

var garbage = []struct {
	what  string
	found func(string) bool
}{
	{"an error message of package fmt, such as %!s(MISSING)", regexp.MustCompile(`%![a-zA-Z]?\((MISSING|EXTRA |NOVERB|BADINDEX|[\w.*\[\]]+=|<nil>)`).MatchString},
	{"<no value>, from a template whose field is missing", regexp.MustCompile(`<no value>`).MatchString},
	{"bytes that are printed as numbers", regexp.MustCompile(`\[((3[2-9]|[4-9]\d|1[0-2]\d) ){7,}\d+\]`).MatchString},
	{"PEM blocks with no line break between them", regexp.MustCompile(`-----END [A-Z ]+----------BEGIN `).MatchString},
}

// Garbage describes a part of text that no consumer wants. It returns "" if there is none.
func Garbage(text string) string {
	for _, g := range garbage {
		if g.found(text) {
			return g.what
		}
	}
	return ""
}
