package render

import (
	"errors"
	"strings"
)

// Shell renders lines of export KEY='value' for a POSIX shell or bash to source. The shell
// expands nothing in a value, and a value may contain any byte except NUL. Bools and numbers
// become text. Nil, lists and maps are errors. A key must be an ASCII identifier, and must not
// be a variable that the shell itself sets or evaluates, such as UID or PS4.
func Shell(s []Setting) ([]byte, error) { return flatFile("Shell", s, shellLine) }

// shellReserved lists the variables that are read-only, that the shell changes, or whose value
// it evaluates as arithmetic or as a prompt. Evaluating a value runs any commands in it.
var shellReserved = wordSet(`_ BASHOPTS BASHPID COMP_WORDBREAKS DIRSTACK EPOCHREALTIME EPOCHSECONDS EUID
	FUNCNAME GROUPS HISTCMD LINENO MAILCHECK MAILPATH OPTIND PIPESTATUS PPID PROMPT_COMMAND PS0 PS1 PS2 PS3 PS4
	RANDOM SECONDS SHELLOPTS SRANDOM UID`)

func shellLine(o *output, key, text string) error {
	switch {
	case !isIdentifier(key):
		return errNotName
	case shellReserved[key], strings.HasPrefix(key, "BASH_"):
		return errors.New("the key is a variable that the shell sets or evaluates itself")
	}
	o.write("export ", key, "=")
	err := escapeShell(o, text)
	o.write("\n")
	return err
}
