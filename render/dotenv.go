package render

import (
	"errors"
	"strings"
)

// Dotenv renders a .env file that godotenv, python-dotenv and Node's dotenv all parse the same
// way with their default options.
//
// These parsers have no common escape for a quote or a $. Dotenv therefore returns an error
// for a value that contains ${...}, and for a value that cannot be written in single quotes,
// in double quotes or unquoted. [Shell] accepts all of these values. Use Shell for any file
// that a shell sources.
//
// Bools and numbers become text. Nil, lists and maps are errors. A key consists of ASCII
// letters, digits, _ and dots, and starts with a letter or _.
func Dotenv(s []Setting) ([]byte, error) { return flatFile("Dotenv", s, dotenvLine) }

var dotenvLineBreaks = strings.NewReplacer("\n", `\n`, "\r", `\r`)

func dotenvLine(o *output, key, text string) error {
	if !madeOf(key, "_.") || !isIdentifier(key[:1]) {
		return errors.New("the key must be ASCII letters, digits, _ and dots, and start with a letter or _")
	}
	if key == "__proto__" {
		return errors.New("the key is one that Node's dotenv drops")
	}
	if err := checkRawText(text); err != nil {
		return err
	}
	_, afterBrace, _ := strings.Cut(text, "${")
	switch {
	case strings.Contains(afterBrace, "}"):
		return errors.New("holds a variable reference, which python-dotenv expands even in single quotes; use Shell or another format")
	case fitsSingleQuotes(text):
		o.write(key, "='", text, "'\n")
	case !strings.ContainsAny(text, `"\$`):
		o.write(key, `="`, dotenvLineBreaks.Replace(text), "\"\n")
	case fitsBare(text):
		o.write(key, "=", text, "\n")
	default:
		return errors.New("mixes quotes, backslashes or other special characters in a way that dotenv readers disagree on; use Shell or another format")
	}
	return nil
}

// fitsSingleQuotes reports whether every parser reads text unchanged in single quotes. There,
// only python-dotenv unescapes \\, a trailing \ escapes the closing quote, and parsers turn a
// carriage return into a line feed.
func fitsSingleQuotes(text string) bool {
	return !strings.ContainsAny(text, "'\r") && !strings.Contains(text, `\\`) && !strings.HasSuffix(text, `\`)
}

// fitsBare reports whether every parser reads text unchanged without quotes. There, Node's
// dotenv stops at any # and treats U+2028 and U+2029 as line breaks, and godotenv expands $.
func fitsBare(text string) bool {
	return !strings.ContainsAny(text, "#$\n\r\u2028\u2029") && !hasOuterSpace(text) && strings.IndexAny(text, "'\"`") != 0
}
