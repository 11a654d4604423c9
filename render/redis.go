package render

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
)

// Redis renders redis.conf, which Valkey also reads. A single value becomes one argument, a
// list becomes several arguments, and a list of lists repeats the directive. Bools become yes
// and no. Each argument is quoted and may contain any byte. Nil, maps and empty lists are
// errors.
func Redis(s []Setting) ([]byte, error) {
	return renderFile("Redis", s, 1, func(o *output, top []node) error {
		return o.members(top, func(n node) error {
			if !madeOf(n.key, "-_.") {
				return errors.New("the key must have only ASCII letters, digits, dots, dashes and underscores")
			}
			if n.kind == kindList && slices.ContainsFunc(n.children, func(child node) bool { return child.kind == kindList }) {
				return o.each(n, func(line node) error { return o.redisDirective(n.key, line) })
			}
			return o.redisDirective(n.key, n)
		})
	})
}

func (o *output) redisDirective(key string, value node) error {
	if value.kind != kindList {
		value = node{kind: kindList, children: []node{value}}
	} else if len(value.children) == 0 {
		return errors.New(`the list is empty, and a directive needs an argument; "" is an empty one`)
	}
	o.write(key)
	for _, argument := range value.children {
		text, err := argument.flatText()
		if err != nil {
			return err
		}
		if argument.kind == kindBool {
			text = map[string]string{"true": "yes", "false": "no"}[text]
		}
		o.write(` "`)
		for i := 0; i < len(text) && !o.full(); i++ {
			if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
				o.hex(`\x`, rune(c), 2)
			} else {
				o.bytes = append(o.bytes, c)
			}
		}
		o.write(`"`)
	}
	o.write("\n")
	return nil
}

// RedisACL renders the ACL file of Redis or Valkey. Each key is a user name, and its value is
// a list of rules, such as "on", "~cache:*" and "+@read".
//
// If users has no "default", the file starts with "user default off". Otherwise the server
// would let anyone in as that user, because an ACL file overrides requirepass.
//
// A rule ">password" is written as the hash of the password, so the password may contain any
// byte. An empty password is an error.
//
// The file format has no quoting, so white space, control characters and quotes are errors in
// names and in other rules. Spaces are allowed only within a selector, such as "(+get ~a:*)".
// Comments are left out.
func RedisACL(users []Setting) ([]byte, error) {
	return renderFile("RedisACL", users, 0, func(o *output, top []node) error {
		if !slices.ContainsFunc(top, func(user node) bool { return user.key == "default" }) {
			o.write("user default off\n")
		}
		return o.members(top, func(user node) error {
			if !isACLWord(user.key) {
				return errors.New("a user's name cannot be empty, or hold white space, a control character or a quote")
			}
			if user.kind != kindList {
				return errors.New("the value must be a list of rules")
			}
			o.write("user ", user.key)
			err := o.each(user, o.aclRule)
			o.write("\n")
			return err
		})
	})
}

func (o *output) aclRule(rule node) error {
	text, err := rule.flatText()
	if err != nil {
		return err
	}
	if text == ">" || strings.HasPrefix(text, "<") {
		return errors.New(`a password cannot be empty, and a file has none to remove with "<"`)
	}
	if password, ok := strings.CutPrefix(text, ">"); ok {
		sum := sha256.Sum256([]byte(password))
		o.write(" #", hex.EncodeToString(sum[:]))
		return nil
	}
	words := []string{text}
	// The server joins words from a "(" up to the first that ends in ")".
	if inner, ok := strings.CutPrefix(text, "("); ok {
		if inner, ok = strings.CutSuffix(inner, ")"); !ok || strings.Contains(inner, ") ") {
			return errors.New("a selector must be one whole rule, from ( to )")
		}
		words = strings.Split(inner, " ")
	}
	if slices.ContainsFunc(words, func(word string) bool { return !isACLWord(word) }) {
		return errors.New("a rule cannot be empty, or hold white space, a control character or a quote; give each rule as an item of its own")
	}
	o.write(" ", text)
	return nil
}

func isACLWord(word string) bool {
	return word != "" && !strings.ContainsFunc(word, func(r rune) bool { return r <= ' ' || r == 0x7f || r == '"' || r == '\'' })
}
