package secretkit

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
)

// validateName and validateKeys run only before a request to the API server. The API server
// has already validated anything that is in the cache.
func validateName(key client.ObjectKey) error {
	namespace, name := key.Namespace, key.Name
	if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
		if len(name) > validation.DNS1123SubdomainMaxLength {
			problems = append(problems, "metadata.Name shortens a derived name")
		}
		return fault.Invalid.Errorf("secret %.260q: invalid name: %s", name, strings.Join(problems, "; "))
	}
	if namespace == "" {
		return fault.Invalid.Errorf("secret %s: set Namespace, since the owner has none", name)
	}
	if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
		return fault.Invalid.Errorf("secret %s: invalid namespace %.70q: %s", name, namespace, strings.Join(problems, "; "))
	}
	return nil
}

func validateKeys(keys []string) error { return validateAbsent(keys, &corev1.Secret{}) }

// validateAbsent validates the names of the keys that are not stored, such as a Previous
// key.
func validateAbsent(keys []string, stored *corev1.Secret) error {
	for _, k := range keys {
		if _, ok := stored.Data[k]; ok {
			continue
		}
		if problems := validation.IsConfigMapKey(k); len(problems) > 0 {
			return fault.Invalid.Errorf("invalid key %.260q: %s", k, strings.Join(problems, "; "))
		}
	}
	return nil
}

// undeclared returns the first key in some that is not in declared.
func undeclared(some, declared []string) (key string, found bool) {
	if len(some) == 0 {
		return "", false
	}
	declared = slices.Sorted(slices.Values(declared))
	for _, key := range some {
		if _, ok := slices.BinarySearch(declared, key); !ok {
			return key, true
		}
	}
	return "", false
}

// typeOf returns the Secret's type. It defaults to Opaque, because fake clients do not set
// the default.
func typeOf(s *corev1.Secret) corev1.SecretType { return cmp.Or(s.Type, corev1.SecretTypeOpaque) }

// validateContent rejects content that the API server would reject. The API server's
// message can quote a value, and a fake client does not validate at all.
func validateContent(s *corev1.Secret) error {
	size := 0
	for _, v := range s.Data {
		size += len(v)
	}
	if size > corev1.MaxSecretSize {
		return fault.Invalid.Errorf("its values total %d bytes, and a Secret holds at most %d (1 MiB)", size, corev1.MaxSecretSize)
	}
	if missing := missingForType(s); missing != "" {
		return fault.Invalid.Errorf("type %s needs %s", s.Type, missing)
	}
	return nil
}

// typeRequiresKey reports whether key is one of the keys of s's type, and data is
// incomplete for that type.
func typeRequiresKey(s *corev1.Secret, data map[string][]byte, key string) bool {
	return slices.Contains(typeKeys[s.Type], key) && missingForType(&corev1.Secret{ObjectMeta: s.ObjectMeta, Type: s.Type, Data: data}) != ""
}

var typeKeys = map[corev1.SecretType][]string{
	corev1.SecretTypeTLS:              {corev1.TLSCertKey, corev1.TLSPrivateKeyKey},
	corev1.SecretTypeBasicAuth:        {corev1.BasicAuthUsernameKey, corev1.BasicAuthPasswordKey},
	corev1.SecretTypeSSHAuth:          {corev1.SSHAuthPrivateKey},
	corev1.SecretTypeDockerConfigJson: {corev1.DockerConfigJsonKey},
	corev1.SecretTypeDockercfg:        {corev1.DockerConfigKey},
}

// missingForType describes what s lacks for its type. It returns "" if s is complete.
func missingForType(s *corev1.Secret) string {
	has := func(key string) bool { _, ok := s.Data[key]; return ok }
	object := func(key string) string {
		if json.Unmarshal(s.Data[key], &map[string]json.RawMessage{}) != nil {
			return "a JSON object under the key " + key
		}
		return ""
	}
	switch t := s.Type; {
	case t == corev1.SecretTypeTLS && (!has(corev1.TLSCertKey) || !has(corev1.TLSPrivateKeyKey)):
		return "the keys tls.crt and tls.key"
	case t == corev1.SecretTypeBasicAuth && !has(corev1.BasicAuthUsernameKey) && !has(corev1.BasicAuthPasswordKey):
		return "the key username or password"
	case t == corev1.SecretTypeSSHAuth && len(s.Data[corev1.SSHAuthPrivateKey]) == 0:
		return "a value under the key ssh-privatekey"
	case t == corev1.SecretTypeServiceAccountToken && s.Annotations[corev1.ServiceAccountNameKey] == "":
		return "the annotation " + corev1.ServiceAccountNameKey
	case t == corev1.SecretTypeDockerConfigJson:
		return object(corev1.DockerConfigJsonKey)
	case t == corev1.SecretTypeDockercfg:
		return object(corev1.DockerConfigKey)
	}
	return ""
}
