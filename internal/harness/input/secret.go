package input

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit/internal/harness/content"
	"github.com/secretkit/secretkit/internal/harness/guess"
)

// Awkward lists strings that often break quoting in files, shells and URIs.
var Awkward = []string{
	`"`, `'`, `\`, `$HOME`, `${X}`, `$(id)`, "`id`", `%`, `%s`, `%(x)s`, `#`, `;`, `=`, `:`, `@`, `/`, `?`, `&`, `+`, `,`,
	` `, "\t", "\n", "\r\n", `{{x}}`, `<`, `*`, `!`, `é`, `密`, `🔑`,
}

// password returns a random password with Awkward strings. It contains a run of
// letters and digits by which a leak can be recognised.
func password(r *rand.Rand) string {
	pieces := func(n int) (text string) {
		for range n {
			text += Awkward[r.IntN(len(Awkward))]
		}
		return text
	}
	return fmt.Sprintf("%sPw7k%06xQ%s", pieces(r.IntN(3)), r.IntN(1<<24), pieces(2+r.IntN(3)))
}

// editSecret returns a copy of Secret i of the manifests with new passwords.
func (in *Inputs) editSecret(i, seed int) *corev1.Secret {
	r, secret := rand.New(rand.NewPCG(uint64(seed), 0)), in.rekeyed[i].DeepCopy()
	in.made(secret, recipe{Method: editedSecret, Index: i, Seed: seed})
	change(r, secret, func() string { return password(r) })
	return secret
}

// change gives a Secret new passwords. If no key is named like a password, it makes the smallest
// change that keeps the values usable.
func change(r *rand.Rand, secret *corev1.Secret, password func() string) {
	var passwords, files, words, names []string
	for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
		text := strings.TrimSpace(string(secret.Data[key]))
		switch {
		case !utf8.ValidString(text):
		case strings.Contains(text, "\n") || strings.ContainsAny(text, "{[") && json.Valid([]byte(text)):
			files = append(files, key)
		case guess.Password(key):
			passwords = append(passwords, key)
		case json.Valid([]byte(text)) || strings.Contains(text, "://"): // a number, a boolean or a URL
		case guess.PublicKey(key):
			names = append(names, key)
		default:
			words = append(words, key)
		}
	}
	if len(passwords) == 0 && len(files) == 0 {
		passwords = words
	}
	switch {
	case len(passwords) > 0:
		for _, key := range passwords {
			secret.Data[key] = []byte(password())
		}
	case len(files) > 0: // Trailing newlines do not change the meaning of PEM, YAML, JSON or INI.
		for _, key := range files {
			secret.Data[key] = append(secret.Data[key], strings.Repeat("\n", 1+r.IntN(16))...)
		}
	default:
		for _, key := range names {
			secret.Data[key] = fmt.Appendf(nil, "v%d%s", r.IntN(100), secret.Data[key])
		}
	}
}

// rekeyed returns a copy of secret in which a self-signed certificate, such as the
// user's CA, has a new key. If there is no such certificate, it returns secret
// itself.
func rekeyed(secret *corev1.Secret) *corev1.Secret {
	for _, certName := range slices.Sorted(maps.Keys(secret.Data)) {
		for _, keyName := range slices.Sorted(maps.Keys(secret.Data)) {
			oldCert := secret.Data[certName]
			cert, key, err := content.Rekeyed(string(oldCert), string(secret.Data[keyName]))
			if err != nil || certName == keyName {
				continue
			}
			secret = secret.DeepCopy()
			for name, value := range secret.Data {
				if bytes.Equal(value, oldCert) {
					secret.Data[name] = cert
				}
			}
			secret.Data[keyName] = key
			return secret
		}
	}
	return secret
}
