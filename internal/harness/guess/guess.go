// Package guess holds every guess that the harness makes from the name of a key or a field, or
// from the look of a value. None of them knows an operator.
package guess

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

func matches(pattern string) func(string) bool { return regexp.MustCompile(pattern).MatchString }

// Guesses about the key of a value. Only the end of the key counts, so "token-url" is no token.
var (
	// ConfidentialKey also matches some public keys. [Password] excludes those.
	ConfidentialKey = matches(`(?i)(pass(word|wd|phrase|code)?|pwd|secret|token|key|credentials?|auth|dockerconfigjson)$`)
	PublicKey       = matches(`(?i:(user|name|login|role|account|principal|identity|owner|group|tenant|alias|email|subject|issuer|uuid|schema|bucket|host|hostname|port|namespace|database|\.crt|\.pub|public[-_.]?key|version|serial|fingerprint)$|(^|[-_.])(u?id|db|ca|arn)$)|[a-z]I[dD]$`)
	HashKey         = matches(`(?i)(hash(ed)?([-_.]?password)?|htpasswd|verifier)$`)
	SaltKey         = matches(`(?i)salt`)
	// ConfidentialVariable matches the name of an environment variable, anywhere in it.
	ConfidentialVariable = matches(`(?i)pass|pwd|secret|token|key|credential|auth|dsn`)
	// LastApplied matches the name of a Secret or a key that records what a server was last given.
	LastApplied = matches(`(?i)(^|[-_.])(applied|accepted|last|previous|old|current|active|internal)([-_.]|$)`)
	// Essential matches a key without which a client cannot connect, other than a password.
	Essential = matches(`(?i)(^|[-_.])(host(name)?|port|user(name)?|ur[il]|dsn|endpoint|tls\.crt)$`)
	// Required matches a key that is never optional, since it is about the Secret's one login.
	Required = matches(`(?i)^((db|database|pg|client|admin|root)[-_.]?)?(host(name)?|port|user(name)?|password|secret|token|ur[il]|dsn|endpoint)$|^tls\.(crt|key)$`)
	// PeersCA matches the key of a CA for the other side of a connection.
	PeersCA = matches(`(?i)client|peer|server|upstream|trust`)
	// Port and LoginPassword match the keys that give the parts of a URI beside them.
	Port          = matches(`(?i)(^|[-_.]|pg|db)port$`)
	LoginPassword = matches(`(?i)(^|\.)((db|database|pg|mysql|postgres|redis)[-_]?)?password$`)
	// KeystorePassword matches the password of a keystore.
	KeystorePassword = matches(`(?i)(store|p12|pkcs12|jks).*pass(word|phrase)?$`)
	// PEMKey matches a key whose consumers expect PEM.
	PEMKey = matches(`\.(crt|pem)$|^tls\.key$`)
	// Earlier matches a key that keeps a value which has been replaced.
	Earlier = matches(`(?i)[-_.](previous|prev|old|last|backup|bak)([-_.]|$)|\d{4}-\d\d-\d\d`)
	// DigestVariable matches an environment variable that is only there to restart the pods.
	DigestVariable = matches(`(?i)hash|checksum|digest|sha\d*$`)
	// PrivateKeyOf returns the key under which the private key of a certificate is stored.
	PrivateKeyOf = strings.NewReplacer(".crt", ".key", "cert.pem", "key.pem", ".cert", ".key", "-cert", "-key").Replace
)

// Password reports whether a key is named like a password, a token or a private key.
func Password(key string) bool { return ConfidentialKey(key) && !PublicKey(key) }

// Guesses about the path of a field, as in "spec.tls.enabled".
var (
	// Counter matches a field that counts edits or writes.
	Counter = matches(`(?i)generation|revision|resource-?version`)
	// CertificateHosts matches a list of the host names that a certificate is for.
	CertificateHosts = matches(`(?i)(tls|ssl|cert).*(hosts|domains|(dns|alt|alternative|additional|extra|host)names)$|(^|\.)(dnsNames|altNames|sans)$`)
	// OtherKind matches a field that is meant for pods, volumes or another kind than Secrets.
	OtherKind = matches(`(?i)pod|service|ingress|route|deployment|statefulset|daemonset|job|volume|pvc|storage|monitor|node|selector`)
	// SecretToWrite matches the field in which a custom resource asks for a Secret to be written.
	SecretToWrite = matches(`^spec\.(secretName|(target|destination)\.name)$`)
	// NamesSecret matches a field whose value is the name of a Secret.
	NamesSecret = matches(`(?i)(secrets?(key|to)?(ref(erence)?s?|selector)?(\[\d+\])?\.name|secret_?(name|ref)?|secret(name)?s\[\d+\])$`)
	// NamesCredential matches a field that names one too, if a source has that name.
	NamesCredential = matches(`(?i)(secret|password|credentials?|token|auth|tls|cert(ificate)?s?)(ref|from)?\.?name$`)
	// Optional matches a field whose Secret need not exist.
	Optional = matches(`(?i)optional|override`)
	// StandardLabel matches a label that an operator may set by itself to the value that a user gives it.
	StandardLabel = matches(`^labels\.(app|app\.kubernetes\.io/.*)$`)
	// NamesKey matches a field whose value is a key of a Secret.
	NamesKey = matches(`(?i)key(name)?$`)
	// Address matches a field that has a host name or a URL.
	Address = matches(`(?i)(host(name)?|domain|url|endpoint)$`)
	// FreeText matches a field that still makes sense with one more letter, and often reaches a Secret.
	FreeText = matches(`(?i)(password|username|dbname)$`)
	// ForAllObjects matches what comes before labels or annotations that are not for one component.
	ForAllObjects = matches(`(?i)^(spec\.((inherit(ed)?|common|global|additional|extra|custom|default|resources?|objects?|child(ren)?|propagated?|shared|secrets?|secrettemplate|meta(data)?)\.?)*)?$`)
	// Inherited matches those of them that are surely meant for Secrets too.
	Inherited = matches(`(?i)inherit|propagat|common|global|secret`)
	// Reloader matches an annotation that asks another controller to restart the pods.
	Reloader = matches(`(?i)annotations\..*(reloader|wave\.pusher)`)
	// Readiness matches a condition that sums up whether the operator has done what the spec asks.
	Readiness = matches(`\[(Ready|Reconciled|Synced)\]`)
	// AboutSecrets matches a field, a kind or a variable that has to do with Secrets.
	AboutSecrets = matches(`(?i:secret|pass(word|wd|phrase)|pwd|credential|token|cert|tls|ssl|auth|encrypt|dsn)|(^|[-_.])(?i:ca|keys?|users?)([-_.\[]|$)|[a-z](CA|Keys?|Users?)($|[^a-z])`)

	metadata   = regexp.MustCompile(`(?i)(labels|annotations)\.`)
	policyLike = matches(`(?i)(policy|retain|reclaim|clean-?up|delet|keep|preserve|orphan|prune|suspend|pause|immutable|offline|unmanaged|once)[^.]*$`)
	notPolicy  = matches(`(?i)((pull|dns|restart|traffic|family|podmanagement|preemption|network|message|groupchange|password|tls|ssl|security|access)_?policy|keep_?alive|nonce)[^.]*$`)
)

// Metadata reports whether a field is a label or an annotation, and returns the path before
// "labels" or "annotations".
func Metadata(field string) (parent string, ok bool) {
	parts := metadata.Split(field, 2)
	return parts[0], len(parts) == 2
}

// NearSecrets reports whether a field is about Secrets, or is a label or an annotation that
// may reach one because it is not meant for another kind.
func NearSecrets(field string) bool {
	parent, isMetadata := Metadata(field)
	return AboutSecrets(field) || isMetadata && !OtherKind(parent)
}

// Policy reports whether a user tells the operator with a field to keep something or to leave
// it alone. Kubernetes' own policies, such as imagePullPolicy, do not count.
func Policy(field string) bool { return policyLike(field) && !notPolicy(field) }

// Guesses about a value.
var (
	// PlainWord matches text that is so common that a message could contain it by chance.
	PlainWord = matches(`^([A-Za-z][a-z]{0,14}|[A-Z]{1,15}|[0-9.]{1,11}|[^A-Za-z0-9]*)$`)
	Algorithm = matches(`(?i)^(rsa|ec|ecdsa|ed25519|p-?\d{3})[-_]?p?\d*$`)
	// SecretTrouble matches a message that blames a Secret or a login.
	SecretTrouble = matches(`(?i)secret|password|credential|certificate|token|\bkeys?\b|authenticat|unauthori[sz]ed|log ?in\b|access denied`)
	// FailedPhase matches the phase of a resource that does not work.
	FailedPhase = matches(`^(?i:fail|error|degraded|invalid)`)
	// PolicyValue matches the choice to keep something.
	PolicyValue  = matches(`^(?i:retain|keep|preserve|orphan)$`)
	Alphanumeric = matches(`^[[:alnum:]]+$`)
	Number       = matches(`^\d+$`)
	// Derived matches a digest, a number, a time or a mask.
	Derived   = matches(`^\d+$|[0-9a-f]{8}|[[:alnum:]+/_-]*\d[[:alnum:]+/_-]{15,}$|^[[:alnum:]+/_-]{6,}=+$|\d\d:\d\d:\d\d|‹`)
	PublicPEM = matches(`^(\s*-----BEGIN (CERTIFICATE|CERTIFICATE REQUEST|(RSA )?PUBLIC KEY|X509 CRL)-----[^-]*-----END [A-Z0-9 ]+-----)+\s*$`)
	// Identifier matches typical names of settings, and rarely matches a random string.
	Identifier = matches(`^([A-Z]+\d?|[A-Z]?[a-z]+\d?([A-Z][a-z]{2,})*)([-_.]+([A-Z]+|[A-Z]?[a-z]+)\d?)*$`)

	hashLike = matches(`^(\d+|[0-9a-f]{6,}|[bcdfghjklmnpqrstvwxz2456789]{5,}|[[:alnum:]]{16,}|[a-z0-9]{2,}\d[a-z][a-z0-9]{4,}|[a-z0-9]{4,}\d[a-z][a-z0-9]{2,})$`)
	longWord = matches(`^[a-z]{0,6}[g-z][a-z]{9,}$`) // as in ".dockerconfigjson"
	version  = regexp.MustCompile(`[-.]([0-9a-f]{6,}|[bcdfghjkmnpqrstvwxz2456789]{5,}|v\d+)\b`)
)

// RandomWord reports whether a word is a number, a digest, or the suffix of a generated name.
func RandomWord(word string) bool {
	return hashLike(word) && (!longWord(word) || !strings.ContainsAny(word, "aeiou"))
}

// Unversioned returns a name without the digest or the number of its version.
func Unversioned(name string) string { return version.ReplaceAllString(name, "") }

// Repetitive reports whether text has fewer than four distinct characters, as the first
// values that rapid generates often do.
func Repetitive(text string) bool {
	chars := []rune(text)
	slices.Sort(chars)
	return len(slices.Compact(chars)) < 4
}

var quotedTime = matches(`"20\d\d-\d\d-\d\dT\d\d:\d\d:\d\d`)

// Log reports whether an annotation's value tells what has happened: it is JSON with a time in it.
func Log(value string) bool { return quotedTime(value) && json.Valid([]byte(value)) }
