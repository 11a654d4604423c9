package parsers_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/secretkit/secretkit/internal/harness/content"
)

func TestTheHarnessReadsPropertiesAsJavaDoes(t *testing.T) {
	t.Parallel()
	var passwords, files []string
	dir, pieces := t.TempDir(), []string{`\`, "t", "u0041", "\n", "\r", " ", "=", ":", "#", `"`}
	for _, a := range pieces {
		for _, b := range pieces {
			passwords = append(passwords, "Pw7k4711Q"+a+b+"-")
			files = append(files, strconv.Itoa(len(files)))
			must(t, os.WriteFile(filepath.Join(dir, files[len(files)-1]), []byte("password="+passwords[len(passwords)-1]+"\n"), 0o600))
		}
	}
	for i, read := range java("UTF-8").read(t, dir, files) {
		intact := len(read.Kids) == 1 && read.Kids[0].Text == passwords[i]
		if got := content.Misread("app.properties", "password="+passwords[i]+"\n", passwords[i]); (got == "") != intact {
			t.Errorf("%q: Misread returns %q, and Java reads %v", passwords[i], got, read)
		}
	}
}

func TestTheHarnessOpensWhatKeytoolWrites(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"JKS", "PKCS12"} {
		file := filepath.Join(t.TempDir(), "store")
		keytool := func(args ...string) string {
			args = append(args, "-alias", "db", "-keystore", file, "-storetype", format, "-storepass", storePassword)
			return string(stdout(t, exec.CommandContext(t.Context(), program(t, "keytool"), args...)))
		}
		keytool("-genkeypair", "-keyalg", "EC", "-dname", "CN=db", "-keypass", storePassword)
		cert := content.Certificates(keytool("-exportcert", "-rfc"))[0]
		raw, err := os.ReadFile(file)
		must(t, err)
		store := string(raw)
		if !content.IsKeystore(store) || !content.Opens(store, storePassword) || content.Opens(store, strings.ToUpper(storePassword)) || !content.Holds(store, cert, storePassword) {
			t.Errorf("a %s file is misjudged", format)
		}
	}
}
